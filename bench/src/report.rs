//! The table of results, in Markdown.

use anyhow::{Result, ensure};

/// One figure from each round.
#[derive(Default)]
pub(crate) struct Series(pub(crate) Vec<f64>);

impl Series {
    /// Round by round, so that a slow moment of the machine weighs on both sides.
    pub(crate) fn combine(&self, other: &Self, with: impl Fn(f64, f64) -> f64) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(ours, theirs)| with(*ours, *theirs)).collect())
    }

    pub(crate) fn over(&self, other: &Self) -> Self {
        self.combine(other, |ours, theirs| ours / theirs)
    }

    pub(crate) fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let index = (sorted.len().saturating_sub(1) as f64 * share).round() as usize;
        sorted.get(index).copied().unwrap_or(f64::NAN)
    }

    pub(crate) fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The median and the range, to three figures or so.
    fn figures(&self) -> (String, String) {
        let [median, least, most] = [0.5, 0.0, 1.0].map(|share| self.quantile(share));
        let decimals = usize::from(median.abs() < 10.0) + usize::from(median.abs() < 100.0);
        (format!("{median:.decimals$}"), format!("{least:.decimals$} to {most:.decimals$}"))
    }
}

pub(crate) struct Report {
    judges: bool,
    misses: usize,
    appendix: String,
}

impl Report {
    pub(crate) fn start(judges: bool) -> Self {
        println!("| Measure | Median | Range | Target |\n| --- | --- | --- | --- |");
        Self { judges, misses: 0, appendix: String::new() }
    }

    pub(crate) fn show(&self, measure: &str, series: &Series) {
        println!("{} |", row(measure, series));
    }

    pub(crate) fn judge(&mut self, measure: &str, series: &Series, at_most: f64) {
        self.verdict(measure, series, &format!("≤ {at_most}"), series.median() <= at_most);
    }

    pub(crate) fn judge_at_least(&mut self, measure: &str, series: &Series, at_least: f64) {
        self.verdict(measure, series, &format!("≥ {at_least}"), series.median() >= at_least);
    }

    fn verdict(&mut self, measure: &str, series: &Series, target: &str, is_met: bool) {
        let is_missed = self.judges && !is_met;
        self.misses += usize::from(is_missed);
        println!("{} {target}{} |", row(measure, series), if is_missed { ", missed" } else { "" });
    }

    /// Keeps a table with several figures for each subject, to print after this one.
    pub(crate) fn append<'a, const N: usize>(
        &mut self,
        columns: [&str; N],
        rows: impl Iterator<Item = (&'a str, [&'a Series; N])>,
    ) {
        self.appendix += &format!("\n| | {} |\n|{}\n", columns.join(" | "), " --- |".repeat(N + 1));
        for (subject, figures) in rows {
            let cells =
                figures.map(Series::figures).map(|(median, range)| format!("{median} ({range})"));
            self.appendix += &format!("| {subject} | {} |\n", cells.join(" | "));
        }
    }

    pub(crate) fn finish(self) -> Result<()> {
        print!("{}", self.appendix);
        ensure!(self.misses == 0, "targets missed: {}", self.misses);
        Ok(())
    }
}

fn row(measure: &str, series: &Series) -> String {
    let (median, range) = series.figures();
    format!("| {measure} | {median} | {range} |")
}
