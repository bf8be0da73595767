//! Decides when a command stops waiting for a download: at a long hold, or after a minute of failures.

use std::time::Duration;

use super::outlook::Outlook;
use crate::budget::{HoldKind, LONGEST_MARGIN, Wait};
use crate::policy::Route;
use crate::store::OpenWork;
use crate::time::Time;
use crate::worker::ONCE_WAIT;

/// The longest hold that a download waits out. The hold of a one-minute window ends a moment after the minute.
const LONGEST_HOLD: Duration = ONCE_WAIT.saturating_add(LONGEST_MARGIN);

/// Follows the work of one route.
#[derive(Default)]
pub struct WaitLimit {
    /// What held the work up at the last look.
    pub wait: Option<Wait>,
    /// How many answers had come at the last look.
    answers: Option<u64>,
    gives_up_at: Time,
    has_sat_out_a_hold: bool,
}

impl WaitLimit {
    /// Whether there is `work`, and it is worth waiting for. `answers` rises with any progress, which resets the limit.
    pub(super) fn goes_on(
        &mut self,
        route: Route,
        work: Option<&OpenWork>,
        outlook: &Outlook,
        answers: u64,
        now: Time,
    ) -> bool {
        self.wait = work.and_then(|_| outlook.wait(route, outlook.state.full_size(route)));
        let Some(work) = work else { return false };
        if self.answers.replace(answers) != Some(answers) {
            (self.gives_up_at, self.has_sat_out_a_hold) = (now + ONCE_WAIT, false);
        }
        let (hold, has_failed) = (self.wait.as_ref().map(|wait| &wait.hold), work.error.is_some());
        // Every try is followed by a wait for the rate, so such a wait cannot excuse a page that keeps failing.
        let is_excuse = |kind| kind != HoldKind::Outage && !(kind == HoldKind::Paced && has_failed);
        if let Some(hold) = hold.filter(|hold| !self.has_sat_out_a_hold && is_excuse(hold.kind)) {
            (self.gives_up_at, self.has_sat_out_a_hold) = (hold.until + ONCE_WAIT, hold.kind != HoldKind::Paced);
        }
        let is_held = hold.is_some_and(|hold| hold.kind.needs_person() || hold.until > now + LONGEST_HOLD);
        // In an outage, work that has not been tried is held up by the failures of the rest.
        let is_failing = has_failed || hold.is_some_and(|hold| hold.kind == HoldKind::Outage);
        let may_yet_succeed = outlook.is_flying(route) || !outlook.is_sound;
        let has_failed_too_long = is_failing && now.max(work.due) > self.gives_up_at && !may_yet_succeed;
        !is_held && !has_failed_too_long
    }
}
