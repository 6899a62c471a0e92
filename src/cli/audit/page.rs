//! A trail laid out for a person: a process tree, hosts, and changes.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;

use crate::audit::{Ended, Event, Exec, HostCount, Report, Run, State, Summary};
use crate::policy::network::NetAction;
use crate::policy::units::{show_duration, show_size};
use crate::text::{GuestText, count};

/// Without `--full`: the rows of a section, the children of one process, and the length of a command line.
const MOST_ROWS: usize = 200;
const MOST_CHILDREN: usize = 20;
const WIDEST: usize = 160;
/// Deeper processes are not indented further.
const DEEPEST: usize = 40;

pub fn of_summary(summary: &Summary, with_checkout: bool) -> String {
    let place = summary.checkout.as_ref().filter(|_| with_checkout).map(|path| format!("{}  ", path.display()));
    let line = format!(
        "{}  {:16} {:>7}  {}{}",
        summary.run,
        outcome(summary),
        seconds(summary.duration_seconds),
        place.unwrap_or_default(),
        shortened(command_line(&summary.command), WIDEST / 2),
    );
    format!("{}\n", GuestText::new(&line))
}

pub fn of_run(run: &Run, full: bool) -> Result<String> {
    let summary = run.summary()?;
    let (mut tree, mut commands, mut network, mut notes) = (Tree::default(), Vec::new(), Vec::new(), Vec::new());
    let (mut omitted, mut damaged) = (0u64, 0);
    let report = run.report(|event| match event {
        Some(Event::Command { id, argv, .. }) => commands.push((id, command_line(&argv))),
        Some(Event::CommandExit { id, status, .. }) => {
            if let Some((_, line)) = commands.iter_mut().rfind(|(known, _)| *known == id) {
                *line += &format!("  (exit {status})");
            }
        }
        Some(Event::Exec(exec)) => tree.add(&exec, full),
        Some(Event::ProcessExit { pid, status }) => tree.failed(pid, status),
        Some(Event::Net { net: event, .. })
            if full || matches!(event.action, NetAction::PlaceholderElsewhere { .. }) =>
        {
            network.push(format!("{event}{}", if event.guests_word { " (the guest's word)" } else { "" }));
        }
        Some(Event::Lost { count, cause }) => notes.push(format!("{} lost: {cause}", count_of(count, "event"))),
        Some(Event::Omitted(summary)) => omitted = omitted.saturating_add(summary.events),
        Some(_) => {}
        None => damaged += 1,
    })?;
    notes.extend((omitted > 0).then(|| format!("a flood: {} counted, not written", count_of(omitted, "event"))));
    notes.extend((damaged > 0).then(|| format!("{} cannot be read: sandbox log --verify", count(damaged, "line"))));

    let mut page =
        heading(&summary, &report).iter().map(|line| format!("{}\n", GuestText::new(line))).collect::<String>();
    let mut section = |title: &str, rows: Vec<String>| {
        let shown = if full { rows.len() } else { rows.len().min(MOST_ROWS) };
        if shown > 0 {
            page += &format!("\n{title}\n");
            page.extend(rows[..shown].iter().map(|row| format!("  {}\n", GuestText::new(row))));
        }
        if shown < rows.len() {
            page += &format!("  ... and {} more: sandbox log --full\n", rows.len() - shown);
        }
    };
    section("Commands", commands.into_iter().map(|(_, line)| line).collect());
    section("Limits hit", report.limits_hit.iter().map(ToString::to_string).collect());
    section(&format!("Programs ({})", report.programs_executed), tree.rows(full));
    section("Hosts refused", report.hosts.refused.iter().map(refused).collect());
    section("Hosts reached", report.hosts.allowed.iter().map(reached).collect());
    section("Network events", network);
    section("Secrets used", report.secrets_used.iter().cloned().collect());
    section("Files changed", files(&report));
    section("Gaps in the record", notes);
    Ok(page)
}

fn heading(summary: &Summary, report: &Report) -> Vec<String> {
    let place = summary.checkout.as_ref().map(|path| format!(" in {}", path.display())).unwrap_or_default();
    let started = summary.started.strftime("%Y-%m-%d %H:%M:%S UTC");
    let mut lines = vec![
        format!("Run {}{place}", summary.run),
        format!("Started {started}; {} after {}", outcome(summary), seconds(report.duration_seconds)),
    ];
    if summary.state == State::Ended {
        let used = report.resources;
        let (memory, disk) = (show_size(used.peak_memory_bytes), show_size(used.disk_bytes));
        lines.push(format!("Used {} of CPU, {memory} of memory, {disk} of disk", seconds(used.cpu_seconds)));
    }
    lines.extend(report.image_digest.iter().map(|digest| format!("Image {digest}")));
    lines
}

fn outcome(summary: &Summary) -> String {
    let Some((code, ended)) = summary.exit_code.zip(summary.ended) else {
        return if summary.state == State::Running { "still running" } else { "crashed" }.into();
    };
    let why = match ended {
        Ended::Exit => "",
        Ended::Timeout => " timeout",
        Ended::Limit => " limit",
        Ended::Denied => " denied",
        Ended::Stopped => " stopped",
        Ended::Failure => " failure",
    };
    format!("exit {code}{why}")
}

fn place(row: &HostCount) -> String {
    row.port.map_or_else(|| format!("{} (lookup)", row.host), |port| format!("{}:{port}", row.host))
}

fn refused(row: &HostCount) -> String {
    let reason = row.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let flag = row.flag.as_ref().map(|flag| format!("; allow it with {flag}")).unwrap_or_default();
    format!("{}  {}{reason}{flag}", place(row), count_of(row.count, "time"))
}

fn reached(row: &HostCount) -> String {
    let connections = (row.count > 0).then(|| {
        let (sent, received) = (show_size(row.sent_bytes), show_size(row.received_bytes));
        format!("{}, {sent} out, {received} in", count_of(row.count, "connection"))
    });
    let requests = (row.requests > 0).then(|| count_of(row.requests, "request"));
    let parts: Vec<String> =
        connections.into_iter().chain(requests).chain(row.rule.iter().map(|rule| format!("by {rule}"))).collect();
    format!("{}  {}", place(row), parts.join(", "))
}

fn files(report: &Report) -> Vec<String> {
    let files = &report.files;
    let mut rows: Vec<String> =
        files.changed.iter().map(|file| format!("{} {}", file.change.letter(), file.path)).collect();
    let unlisted = files.total.saturating_sub(rows.len() as u64);
    rows.extend((unlisted > 0).then(|| format!("and {}", count_of(unlisted, "more path"))));
    rows.extend((files.ignored > 0).then(|| format!("{} that git ignores", count_of(files.ignored, "file"))));
    rows
}

#[derive(Default)]
struct Tree {
    /// Each program's line, and its children.
    nodes: Vec<(String, Vec<usize>)>,
    roots: Vec<usize>,
    /// The last program of each process.
    by_pid: HashMap<i32, usize>,
}

impl Tree {
    fn add(&mut self, exec: &Exec, full: bool) {
        // A program can give itself any first argument, so the path that ran takes its place.
        let words: Vec<String> = [&exec.path].into_iter().chain(exec.argv.iter().skip(1)).cloned().collect();
        let mut line = shortened(command_line(&words), if full { usize::MAX } else { WIDEST });
        // Some, such as busybox, act by the name that they are given.
        if let Some(name) =
            exec.argv.first().map(|first| last_name(first)).filter(|name| *name != last_name(&exec.path))
        {
            line += &format!("  (as {})", shortened(name.into(), WIDEST));
        }
        let node = self.nodes.len();
        match self.by_pid.get(&exec.parent) {
            Some(&parent) => self.nodes[parent].1.push(node),
            None => self.roots.push(node),
        }
        self.nodes.push((line + if exec.guests_word { "  (the guest's word)" } else { "" }, Vec::new()));
        self.by_pid.insert(exec.pid, node);
    }

    fn failed(&mut self, pid: i32, status: u8) {
        if let Some(&node) = self.by_pid.get(&pid) {
            self.nodes[node].0 += &format!("  (exit {status})");
        }
    }

    fn rows(&self, full: bool) -> Vec<String> {
        let mut rows = Vec::new();
        let mut pending = vec![(&self.roots[..], 0)];
        while let Some((siblings, shown)) = pending.pop() {
            let Some((&node, mut rest)) = siblings.split_first() else { continue };
            let indent = "  ".repeat(pending.len().min(DEEPEST));
            if !full && shown >= MOST_CHILDREN && !rest.is_empty() {
                rows.push(format!("{indent}... and {} more: sandbox log --full", siblings.len()));
                continue;
            }
            let (line, children) = &self.nodes[node];
            let repeats =
                rest.iter().take_while(|other| children.is_empty() && self.nodes[**other] == self.nodes[node]).count();
            rest = &rest[repeats..];
            rows.push(if repeats > 0 {
                format!("{indent}{line}  ({} times)", repeats + 1)
            } else {
                format!("{indent}{line}")
            });
            pending.extend([(rest, shown + 1), (&children[..], 0)]);
        }
        rows
    }
}

fn command_line(argv: &[String]) -> String {
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,@+%".contains(c));
    let quoted = argv
        .iter()
        .map(|word| if is_plain(word) { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) });
    quoted.collect::<Vec<_>>().join(" ")
}

fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn shortened(mut text: String, width: usize) -> String {
    if let Some((end, _)) = text.char_indices().nth(width) {
        text.replace_range(end.., "...");
    }
    text
}

fn seconds(seconds: f64) -> String {
    show_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

fn count_of(n: u64, noun: &str) -> String {
    count(n as usize, noun)
}
