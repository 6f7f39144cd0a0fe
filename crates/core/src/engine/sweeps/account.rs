//! What a Sweep has spent, and whether the store knows of it.

use std::collections::BTreeMap;

use crate::record::{Spending, Tab};
use crate::time::{Span, Time};

/// While money is being spent, the record is written this often, for the report.
const REFRESH: Span = Span::from_secs(60.0);

#[derive(Debug, Default)]
pub struct Account {
    /// `None` until the stored record has been read. Until then nothing may be written.
    record: Option<Spending>,
    is_unsaved: bool,
    is_saving: bool,
    last_saved: Time,
}

impl Account {
    pub fn is_loaded(&self) -> bool {
        self.record.is_some()
    }

    pub fn load(&mut self, stored: Spending) {
        self.record.get_or_insert(stored);
    }

    /// Whether the store has every tab that is open, and the last figure of every tab that has stopped growing.
    pub fn is_saved(&self) -> bool {
        !self.is_unsaved && !self.is_saving
    }

    /// Whether nothing costs any more, and the store knows that.
    pub fn is_closed(&self) -> bool {
        self.is_saved() && self.record.as_ref().is_none_or(|record| record.tabs.is_empty())
    }

    /// Whether the store has the tab of this name, as it is now.
    pub fn has_stored(&self, name: &str, is_over: bool) -> bool {
        let tab = self.record.as_ref().and_then(|record| record.tabs.get(name));
        self.is_saved() && tab.is_some_and(|tab| !is_over || tab.rate == 0.0)
    }

    pub fn started(&self) -> Option<Time> {
        self.record.as_ref()?.started
    }

    pub fn set_started(&mut self, started: Option<Time>) {
        if let Some(record) = self.record.as_mut().filter(|record| record.started != started) {
            record.started = started;
            self.is_unsaved = true;
        }
    }

    /// What had been spent at the last [`Self::update`].
    pub fn spent(&self) -> f64 {
        self.record.as_ref().map_or(0.0, Spending::spent)
    }

    /// The cost of what is gone.
    pub fn settled(&self) -> f64 {
        self.record.as_ref().map_or(0.0, |record| record.settled)
    }

    /// Corrects a tab that has been worked out anew. After a restart, what a job has cost shows only when it has been polled,
    /// and when it ended may not show at all. So a tab never shrinks, and one that has stopped growing stays as it is.
    pub fn with_known_cost(&self, name: &str, tab: Tab) -> Tab {
        let known = self.record.as_ref().and_then(|record| record.tabs.get(name));
        if let Some(closed) = known.filter(|known| known.rate == 0.0) {
            return *closed;
        }
        let spent = known.map_or(0.0, |known| known.by(known.at.min(tab.at))).max(tab.spent);
        Tab { spent, most: tab.most.map(|most| most.max(spent)), ..tab }
    }

    /// Takes the tabs of all that the Sweep now pays for. Any other is settled at the most that it can have cost.
    pub fn update(&mut self, tabs: BTreeMap<String, Tab>, now: Time) {
        let Some(record) = &mut self.record else { return };
        for (name, tab) in &tabs {
            let known = record.tabs.remove(name);
            self.is_unsaved |= known.is_none_or(|known| (known.rate > 0.0) != (tab.rate > 0.0));
        }
        for gone in std::mem::replace(&mut record.tabs, tabs).into_values() {
            record.settled += gone.by(now);
            self.is_unsaved = true;
        }
        self.is_unsaved |= now - self.last_saved > REFRESH && record.tabs.values().any(|tab| tab.rate > 0.0);
    }

    /// Returns the record if it is to be written now.
    pub fn start_saving(&mut self, budget: Option<f64>, forecast: Option<f64>, now: Time) -> Option<Spending> {
        let record = self.record.as_ref().filter(|_| self.is_unsaved && !self.is_saving)?;
        (self.is_unsaved, self.is_saving, self.last_saved) = (false, true, now);
        Some(Spending { budget, forecast, ..record.clone() })
    }

    pub fn saved(&mut self) {
        self.is_saving = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::at;

    #[test]
    fn a_job_that_had_ended_before_a_restart_costs_no_more_after_it() {
        let ended = Tab { spent: 10.0, at: at(10.0), rate: 0.0, most: Some(10.0) };
        let mut account = Account::default();
        account.load(Spending { tabs: [("a".into(), ended)].into(), ..Spending::default() });
        let seen_anew = Tab { spent: 9000.0, at: at(9000.0), rate: 0.0, most: Some(9000.0) };
        assert_eq!(account.with_known_cost("a", seen_anew), ended);
    }

    #[test]
    fn a_tab_whose_end_a_crash_has_hidden_is_settled_at_the_most_that_it_can_have_cost() {
        let tab = |spent, most| Tab { spent, at: at(10.0), rate: 1.0, most };
        let mut account = Account::default();
        account.load(Spending::default());
        account.update([("a".into(), tab(5.0, Some(20.0))), ("b".into(), tab(1.0, None))].into(), at(10.0));
        let stored = account.start_saving(None, None, at(10.0)).unwrap();
        assert!(!account.is_saved() && account.spent() == 6.0);

        let mut restarted = Account::default();
        restarted.load(stored);
        let after_setting_back = Tab { at: at(3.0), ..tab(0.0, Some(0.0)) };
        assert_eq!(restarted.with_known_cost("a", after_setting_back).most, Some(20.0));
        restarted.update(BTreeMap::new(), at(110.0));
        assert_eq!(restarted.spent(), 20.0 + 101.0);
    }
}
