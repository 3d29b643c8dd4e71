//! The report as text for a terminal.

use std::fmt::{self, Display, Formatter};

use super::report::{Entry, Place, Report, Verdict};
use crate::error::Printable;
use crate::python::class::is_cloudpickle;

/// Names longer than this push their own row out of line, and no other.
const WIDEST_NAME: usize = 60;
const LINE_WIDTH: usize = 100;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let with = |verdict| {
            self.entries()
                .iter()
                .filter(move |e| e.verdict() == verdict)
        };
        let findings = Vec::from_iter(self.findings());
        table(f, "Findings", &findings)?;
        table(f, "Allowed", &Vec::from_iter(with(Verdict::Allowed)))?;
        let is_machinery = |name: &&str| name.rsplit_once('.').is_some_and(|n| is_cloudpickle(n.0));
        let used = with(Verdict::InDefinition).map(Entry::name);
        let used = used.filter(|name| !is_machinery(name));
        paragraph(f, "The embedded definitions also use", used)?;
        let skipped = self.skipped().iter().map(|path| path.to_string_lossy());
        paragraph(f, "Skipped, in no format that holds pickles", skipped)?;

        let outcome = match (findings.len() as u64, self.error_count()) {
            (0, 0) => "clean".to_owned(),
            (findings, 0) => count(findings, "finding"),
            (findings, errors) => {
                let (findings, errors) = (count(findings, "finding"), count(errors, "error"));
                format!("incomplete: {errors}, {findings}")
            }
        };
        write!(f, "{}", count(self.num_pickles(), "pickle"))?;
        if self.num_files() > 0 {
            write!(f, " in {}", count(self.num_files(), "file"))?;
        }
        write!(f, ": {outcome}")
    }
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn table(f: &mut Formatter<'_>, title: &str, entries: &[&Entry]) -> fmt::Result {
    let names = Vec::from_iter(entries.iter().map(|e| Printable(e.name()).to_string()));
    let Some(widest) = names.iter().map(|name| name.chars().count()).max() else {
        return Ok(());
    };
    let width = widest.clamp(title.len() - 2, WIDEST_NAME);
    let whys = entries.iter().map(|entry| why(entry.verdict()).len());
    let why_width = whys.max().unwrap_or_default();
    let (title_width, gap) = (width + 2, "");
    writeln!(
        f,
        "{title:title_width$}  {gap:why_width$}{:>9}{:>9}  first in",
        "count", "calls"
    )?;
    for (entry, name) in entries.iter().zip(names) {
        let (why, first) = (why(entry.verdict()), place(&entry.first));
        let (count, calls) = (entry.count(), entry.calls());
        let row = format!("  {name:width$}  {why:why_width$} {count:>8} {calls:>8}  {first}");
        writeln!(f, "{}", Printable(row.trim_end()))?;
    }
    writeln!(f)
}

fn paragraph(
    f: &mut Formatter<'_>,
    title: &str,
    items: impl Iterator<Item = impl AsRef<str>>,
) -> fmt::Result {
    let mut lines = Vec::<String>::new();
    for item in items.map(|item| Printable(item.as_ref()).to_string()) {
        match lines.last_mut() {
            Some(line) if line.len() + 2 + item.len() <= LINE_WIDTH => line.extend([", ", &item]),
            _ => lines.push(format!("  {item}")),
        }
    }
    if lines.is_empty() {
        return Ok(());
    }
    write!(f, "{title}:\n{}\n\n", lines.join(",\n"))
}

fn why(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Allowed | Verdict::InDefinition => "",
        Verdict::NotAllowed => "not on the allowlist",
        Verdict::Misused => "not in its allowed form",
        Verdict::EmbeddedClass => "embedded class",
        Verdict::EmbeddedFunction => "embedded function",
        Verdict::EmbeddedCode => "embedded code",
        Verdict::ComputedCall => "computed, then called",
        Verdict::ExtensionCode | Verdict::PersistentId => "up to the loader",
        Verdict::TrailingBytes => "a second load would run them",
        Verdict::UntaggedColumn => "untagged pickles; pass --pickled",
    }
}

fn place(place: &Place) -> String {
    let row = match place.row {
        Some(row) => Some(format!("row {row}")),
        None => place.column.as_ref().map(|_| "metadata".to_owned()),
    };
    let parts = [
        place.file.as_ref().map(|file| file.display().to_string()),
        place.member.clone(),
        place.column.as_ref().map(|name| format!("column {name:?}")),
        row,
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}
