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
}

pub(crate) struct Report {
    judges: bool,
    misses: usize,
}

impl Report {
    pub(crate) fn start(judges: bool) -> Self {
        println!("| Measure | Median | Range | Target |\n| --- | --- | --- | --- |");
        Self { judges, misses: 0 }
    }

    pub(crate) fn show(&self, measure: &str, series: &Series) {
        println!("{} |", row(measure, series));
    }

    pub(crate) fn judge(&mut self, measure: &str, series: &Series, at_most: f64) {
        let is_met = !self.judges || series.quantile(0.5) <= at_most;
        self.misses += usize::from(!is_met);
        println!("{} ≤ {at_most}{} |", row(measure, series), if is_met { "" } else { " MISSED" });
    }

    pub(crate) fn finish(self) -> Result<()> {
        ensure!(self.misses == 0, "targets missed: {}", self.misses);
        Ok(())
    }
}

fn row(measure: &str, series: &Series) -> String {
    let [median, least, most] = [0.5, 0.0, 1.0].map(|share| series.quantile(share));
    let decimals = if median.abs() < 10.0 { 2 } else { 1 };
    format!("| {measure} | {median:.decimals$} | {least:.decimals$} to {most:.decimals$} |")
}
