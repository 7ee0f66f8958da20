//! The "Runs at apply" list: provisioners and `external` programs, which no diff shows.

use super::fit::{Node, Omission, Priority};
use super::page::{Writer, item};
use super::wording::count;
use super::{ProjectReport, Report};
use crate::model::{ApplyCommand, Trigger};

pub fn of<'a>(report: &Report, writer: &mut Writer) -> Node<'a> {
    let waiting = report.plans().map(|(project, _)| project).filter(|project| !project.done);
    let all: Vec<_> =
        waiting.flat_map(|project| project.analysis.commands.iter().map(move |it| (project, it))).collect();
    let (is_single, has_several_projects) = (all.len() == 1, report.projects.len() > 1);
    let mut label = writer.style.alarm("Runs at apply:");
    if !is_single {
        label += &format!(" {}", count(all.len(), "command"));
    }
    let items = all.into_iter().map(|(project, command)| {
        let text = describe(command, has_several_projects.then_some(project), writer);
        writer.parts.optional(Priority::Replacement, Omission::Command, item(&text, is_single))
    });
    let items = items.collect();
    writer.labelled(&label, items, is_single)
}

fn describe(command: &ApplyCommand, project: Option<&ProjectReport>, writer: &Writer) -> String {
    // Redacts first, because collapsing white space could alter a secret so that it is not recognised.
    let on_one_line = |text: &String| writer.secrets.redact(text).split_whitespace().collect::<Vec<_>>().join(" ");
    let what = command
        .text
        .as_ref()
        .map_or("a command that the plan does not show".to_owned(), |text| writer.code(&on_one_line(text)));
    let event = match command.trigger {
        Trigger::Create => "created",
        Trigger::Destroy => "destroyed",
        Trigger::Either => "created or destroyed",
        Trigger::Read => "read",
    };
    let mut block = writer.code(&command.block);
    if command.instances > 1 {
        block = format!("each of {} of {block}", count(command.instances, "instance"));
    }
    let place = project.map(|project| format!(" in {}", writer.code(&project.name))).unwrap_or_default();
    format!("{what} ({}, when {block}{place} is {event})", writer.code(&command.kind))
}
