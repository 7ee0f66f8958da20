//! Tests of the `furrow` binary, from outside. Most read as conversations with the bot.

#[path = "../hosts/mod.rs"]
mod hosts;
#[macro_use]
mod world;

mod approvals;
mod chaos;
mod commands;
mod dashboard;
mod environments;
mod executors;
mod fidelity;
mod findings;
mod floods;
mod forges;
mod identity;
mod layout;
mod limits;
mod main_loop;
mod manual;
mod plan_ids;
mod previews;
mod projects;
mod recovery;
mod render;
mod reports;
mod runs;
mod secrets;
mod standing;
mod startup;
mod stores;
mod teams;
mod terragrunt;
mod trust;
mod weather;
