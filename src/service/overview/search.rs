//! The runs that a search finds.

use anyhow::Result;
use itertools::Itertools;

use super::runs::{Match, Matches};
use super::{Overview, Page, RunInfo};
use crate::model::{Effect, ObjectChange};
use crate::service::search::{Query, Reader, Searchable};
use crate::store::{Cursor, Filter};

const MOST_LISTED: usize = 5;
/// Runs are read a page at a time, and no fewer than this.
const LEAST_READ: usize = 20;
/// The index may offer runs that turn out not to match. After this many runs, a page is cut short.
const MOST_OFFERED: usize = 400;

impl Overview<'_> {
    pub(super) async fn search(&self, query: &Query, filter: &Filter) -> Result<Page<RunInfo>> {
        let (scope, tokens, mut items) = (self.scope_of(filter), query.tokens(), Vec::new());
        if filter.stage.as_ref().is_some_and(|stage| stage != "finished") {
            return Ok(Page::empty());
        }
        let mut before = filter.after.as_ref().map_or(i64::MAX, |cursor| cursor.0);
        let next = |before| Some(Cursor(before, 0, String::new()).to_string());
        let offered = self.store.search_index((&scope, filter), &tokens, before, MOST_OFFERED).await?;
        let mut reader = Reader::new(self.config, self.store);
        for batch in offered.iter().dedup().collect_vec().chunks(filter.limit.max(LEAST_READ) + 1) {
            let rows = self.store.run_rows_by_id(batch.iter().map(|(_, id)| id.clone()).collect()).await?;
            for (position, id) in batch {
                if let Some(row) = rows.get(id)
                    && let Some(matches) = matches(query, reader.read(&row.run).await?)
                {
                    if items.len() == filter.limit {
                        return Ok(Page { items, next: next(before) });
                    }
                    items.push(RunInfo { matches: Some(matches), ..self.run(row) });
                }
                before = *position;
            }
        }
        Ok(Page { items, next: next(before).filter(|_| offered.len() == MOST_OFFERED) })
    }
}

fn matches(query: &Query, Searchable { names, addresses }: Searchable) -> Option<Matches> {
    let found = query.find(&names, addresses.iter().map(|(address, _)| address.as_str()))?;
    let first = found.iter().take(MOST_LISTED).map(|at| &addresses[*at]);
    let first = first.map(|(address, change)| Match { address: address.clone(), action: action(change) }).collect();
    Some(Matches { count: found.len(), first })
}

fn action(change: &ObjectChange) -> &'static str {
    match change.effect {
        Effect::Keep if change.imported => "import",
        Effect::Keep => "move",
        Effect::Create => "create",
        Effect::Update | Effect::Output => "update",
        Effect::Replace => "replace",
        Effect::Delete => "delete",
        Effect::Forget => "forget",
        Effect::Other => "other",
    }
}
