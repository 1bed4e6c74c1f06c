//! What runs have used.

use std::collections::BTreeMap;

use runstream_protocol::api::{Page, UsageSort, UsageTotal};
use runstream_store::{Result, Spending, UsageFilter, UsageRow};

use super::{Database, reads::fits};

pub(super) struct Spent {
    pub(super) owner: String,
    /// Empty if there is none.
    pub(super) user: String,
    agent: String,
    spending: Spending,
}

impl Database {
    /// The tokens of every owner.
    pub fn tokens(&self) -> u64 {
        self.usage.iter().map(|spent| tokens_of(&spent.spending)).sum()
    }

    /// Adds to the totals and to the window of the run's user, and gives the tokens in that window.
    pub(super) fn spend(&mut self, place: usize, spending: &[Spending]) -> u64 {
        let (owner, info) = (&self.runs[place].owner, &self.runs[place].row.info);
        let user = info.user.clone().unwrap_or_default();
        self.usage.extend(spending.iter().map(|spending| Spent {
            owner: owner.clone(),
            user: user.clone(),
            agent: info.agent.clone(),
            spending: spending.clone(),
        }));
        let row = self.users.get_mut(&(owner.clone(), user)).filter(|row| row.window.is_some());
        let Some(row) = row else { return 0 };
        for spent in spending {
            (row.tokens, row.cost_usd) =
                (row.tokens + tokens_of(spent), row.cost_usd + spent.cost_usd);
            row.is_unpriced |= spent.is_unpriced;
        }
        row.tokens
    }

    pub(crate) fn usage(&self, owner: String, filter: UsageFilter) -> Result<Page<UsageTotal>> {
        let (mut totals, is_by) = (BTreeMap::new(), |column| filter.columns.contains(&column));
        for Spent { user, agent, spending: it, .. } in
            self.usage.iter().filter(|it| it.owner == owner)
        {
            let is_named = fits(&filter.user, user)
                && fits(&filter.agent, agent)
                && fits(&filter.model, &it.model);
            if !is_named || !(filter.days.0..=filter.days.1).contains(&it.day) {
                continue;
            }
            let names = [("user_id", user), ("agent", agent), ("model", &it.model)];
            let names = names.map(|(column, name)| is_by(column).then(|| name.clone()));
            let (counts, cost): &mut ([i64; 8], f64) =
                totals.entry((names, is_by("day").then_some(it.day))).or_default();
            let tokens =
                [it.input_tokens, it.output_tokens, it.cache_read_tokens, it.unpriced_tokens];
            let more = [it.runs].into_iter().chain(tokens);
            let more = more.chain([it.failed_runs, it.timed_calls, it.first_token_ms]);
            counts.iter_mut().zip(more).for_each(|(count, more)| *count += more);
            *cost += it.cost_usd;
        }
        let rows =
            totals.into_iter().map(|((names, day), (counts, cost))| (names, day, counts, cost));
        let mut rows = Vec::from_iter(rows);
        rows.sort_by(|one, other| figure(other, filter.sort).total_cmp(&figure(one, filter.sort)));
        Ok(filter.page(rows.into_iter().skip(filter.offset as usize).collect()))
    }
}

fn tokens_of(spent: &Spending) -> u64 {
    (spent.input_tokens + spent.output_tokens) as u64
}

fn figure((.., counts, cost): &UsageRow, sort: Option<UsageSort>) -> f64 {
    let [runs, input, output, _, _, failed, timed, waited] = counts.map(|count| count as f64);
    match sort {
        Some(UsageSort::Runs) => runs,
        Some(UsageSort::FailedRuns) => failed,
        Some(UsageSort::FirstTokenMs) if timed > 0.0 => waited / timed,
        Some(UsageSort::Tokens) => input + output,
        Some(UsageSort::CostUsd) => *cost,
        _ => -1.0,
    }
}
