//! Tests of the `furrow` binary, from outside. Most read as conversations with the bot.

#[path = "../hosts/mod.rs"]
mod hosts;
#[macro_use]
mod world;

mod approvals;
mod dashboard;
mod findings;
mod projects;
mod runs;
mod stores;
mod teams;
mod weather;

mod environments;
mod main_loop;
mod manual;
mod previews;
mod recovery;
mod render;
mod reports;
mod setup;
mod standing;
mod startup;
mod trust;
