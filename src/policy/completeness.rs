//! Decides whether the keys that an answer leaves out are missing, or were cut off by a cap of the vendor's.

use serde::{Deserialize, Serialize};

/// Asking for left-out keys again has found none so often, and may go on costing a request for each batch.
const VAIN_CHECKS_TO_MEASURE: u32 = 2;

/// A vendor that has cut one answer may cut another shorter, as one that counts bytes does. So no left-out key is
/// believed missing until asking again has been in vain this often in a row.
const VAIN_CHECKS_TO_TRUST: u32 = 4;

/// The keys in question are asked for again within so many requests, unless they have left the queue.
const MOST_BEFORE_RECHECK: u32 = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Completeness {
    /// The most keys that one answer has spoken of. A smaller answer cannot have been cut.
    largest: usize,
    /// The size of the last answer whose left-out keys are being asked for again, and the first of those.
    in_question: Option<(usize, String)>,
    vain_checks: u32,
    has_cut: bool,

    /// For so many more answers, each request waits for the one before it.
    caution: u32,
    /// Found keys to ask for together. Once their answer is the largest, smaller ones need no second request.
    pub measure: Vec<String>,
}

/// What asking for left-out keys again has shown.
#[derive(Debug, PartialEq)]
pub enum Recheck {
    /// One was found, so the vendor answers at most this many.
    Cap(usize),
    /// None was, once more. One request for more found keys than this would show that such answers are whole.
    Measure(usize),
}

impl Completeness {
    /// Takes in an answer that speaks of so many keys, and says whether those that it leaves out are missing. If not, they
    /// must be asked for again.
    pub fn is_whole(&mut self, answered: usize, first_left_out: Option<&str>) -> bool {
        let is_trusted = !self.has_cut || self.vain_checks >= VAIN_CHECKS_TO_TRUST;
        let is_sure = answered == 0 || answered < self.largest && is_trusted;
        (self.largest, self.caution) = (self.largest.max(answered), self.caution.saturating_sub(1));
        let Some(key) = first_left_out.filter(|_| !is_sure) else { return true };
        (self.in_question, self.caution) = (Some((answered, key.to_owned())), MOST_BEFORE_RECHECK);
        false
    }

    /// An answer has said that there is more.
    pub fn note_cut(&mut self) {
        self.has_cut = true;
    }

    /// Batches that left now would all have to be asked for again, if the next answer does not settle the matter.
    pub fn is_in_question(&self) -> bool {
        self.caution > 0
    }

    /// Takes in the answer for these keys, in case they are the ones that were left out.
    pub fn recheck(&mut self, keys: &[String], has_found: bool) -> Option<Recheck> {
        let (answered, _) = self.in_question.take_if(|(_, key)| keys.contains(key))?;
        // This answer, and then the next batch.
        self.caution = 2;
        self.has_cut |= has_found;
        self.vain_checks = if has_found { 0 } else { self.vain_checks + 1 };
        match self.vain_checks {
            0 => Some(Recheck::Cap(answered)),
            checks => checks.is_multiple_of(VAIN_CHECKS_TO_MEASURE).then_some(Recheck::Measure(self.largest)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn left_out_keys_are_missing_only_after_an_empty_answer_or_one_smaller_than_an_earlier() {
        for (answered, expected) in [(0, true), (19, true), (20, false), (21, false)] {
            let mut source = Completeness::default();
            assert!(!source.is_whole(20, Some("a")));
            assert_eq!(source.recheck(&["a".into()], false), None);
            assert_eq!(source.is_whole(answered, Some("b")), expected, "{answered}");
        }
    }

    #[test]
    fn a_vendor_that_has_cut_an_answer_is_believed_only_after_some_vain_checks() {
        let mut source = Completeness::default();
        for has_found in [true, false, false, false, false] {
            assert!(!source.is_whole(if has_found { 50 } else { 20 }, Some("a")));
            source.recheck(&["a".into()], has_found);
        }
        assert!(source.is_whole(20, Some("a")));
    }

    #[test]
    fn a_recheck_that_finds_a_key_shows_the_cap_and_two_that_do_not_call_for_a_measure() {
        let mut source = Completeness::default();
        for (has_found, expected) in
            [(false, None), (false, Some(Recheck::Measure(20))), (true, Some(Recheck::Cap(20)))]
        {
            source.is_whole(20, Some("a"));
            assert_eq!(source.recheck(&["b".into()], has_found), None);
            assert_eq!(source.recheck(&["a".into()], has_found), expected);
        }
    }
}
