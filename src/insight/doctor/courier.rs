//! Delivers the notices that are queued. One is marked only after its channel has taken it, so a crash may repeat a
//! notice, and never loses one.

use std::error::Error;
use std::io::{Seek, Write};
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::config::{Channel, Config};
use crate::http::Webhook;
use crate::logging::escape_controls;
use crate::store::{PendingNotice, Store};
use crate::time::{MINUTE, SECOND};
use crate::worker::Lock;

/// The time limit for one notice. A channel that has had a failure also gets no more than this for the rest.
const TIME_LIMIT: Duration = SECOND.saturating_mul(10);
const RETRY_PAUSES: (Duration, Duration) = (SECOND, MINUTE.saturating_mul(5));
/// How many times a process that is ending tries to deliver, as long as the failures are quick.
const LAST_TRIES: u32 = 3;
/// Failures of a channel that stays broken are logged about once a day.
const LOGGED_EVERY: u32 = 288;

type Outcome = Result<(), Box<dyn Error>>;

#[derive(Default)]
pub struct Courier {
    /// Rounds in a row that have failed.
    failures: u32,
    /// When to call `deliver` again, even if nothing new is queued.
    pub retry_at: Option<Instant>,
}

impl Courier {
    pub fn deliver(&mut self, config: &Config) {
        let Err(error) = round(config) else { return *self = Courier::default() };
        self.retry_at =
            Some(Instant::now() + (RETRY_PAUSES.0 * 2u32.saturating_pow(self.failures)).min(RETRY_PAUSES.1));
        self.failures += 1;
        if self.failures % LOGGED_EVERY == 1 {
            log::warn!("a notice was not delivered, and is kept for another try: {error}");
        }
    }

    /// For a process that is ending. What it cannot deliver is left to the next.
    pub fn finish(mut self, config: &Config) {
        let began = Instant::now();
        for tries in 1..=LAST_TRIES {
            self.deliver(config);
            if self.retry_at.is_none() || tries == LAST_TRIES || began.elapsed() >= TIME_LIMIT {
                return;
            }
            thread::sleep(RETRY_PAUSES.0);
        }
    }
}

/// One try for each notice. A channel that fails does not keep the other from being told.
fn round(config: &Config) -> Outcome {
    if config.notify.is_empty() {
        return Ok(());
    }
    // A connection of its own waits for the write lock, since a notice that is not marked is sent twice.
    let store = Store::attach(&config.database)?;
    if store.undelivered_notices()?.is_empty() {
        return Ok(());
    }
    let _alone = Lock::courier(&config.database)?.ok_or("another eke is delivering notices")?;
    config.notify.iter().map(|channel| serve(&store, channel)).fold(Ok(()), Result::and)
}

fn serve(store: &Store, channel: &Channel) -> Outcome {
    let (began, mut failed, mut outcome) = (Instant::now(), Vec::new(), Ok(()));
    for notice in store.undelivered_notices()?.into_iter().filter(|notice| notice.channel == channel.name()) {
        // If a finding could not be told, the notice that it has cleared must wait too.
        if failed.contains(&notice.name) || (outcome.is_err() && began.elapsed() >= TIME_LIMIT) {
            continue;
        }
        match send(channel, &notice) {
            Ok(()) => store.write(|tx| tx.mark_delivered(notice.id))?,
            Err(error) => {
                failed.push(notice.name);
                outcome = Err(error);
            }
        }
    }
    outcome
}

fn send(channel: &Channel, notice: &PendingNotice) -> Outcome {
    let mut object = notice.finding.clone();
    object["cleared"] = notice.is_cleared.into();
    match channel {
        Channel::Command(program) => {
            // The notice comes as a file and not a pipe, so a command that does not read it blocks nothing.
            let mut input = tempfile::tempfile()?;
            input.write_all(format!("{object}\n").as_bytes())?;
            input.rewind()?;
            let ran = program.run(input.into(), 0, TIME_LIMIT, &AtomicBool::new(false));
            ran.map(drop).map_err(|cause| format!("the command `{}` {cause}", program.name()).into())
        }
        Channel::Webhook { variable } => {
            object["text"] = slack_text(notice).into();
            for markup in ["mrkdwn", "unfurl_links", "unfurl_media"] {
                object[markup] = json!(false);
            }
            Ok(Webhook::from_variable(variable)?.post(&object.to_string(), TIME_LIMIT)?)
        }
    }
}

/// A message may quote a vendor. Unescaped, `<!channel>` would ring everyone, and `<URL|words>` would hide a link.
fn slack_text(notice: &PendingNotice) -> String {
    let [message, advice] = ["message", "advice"].map(|member| notice.finding[member].as_str().unwrap_or_default());
    let text = if notice.is_cleared { format!("eke, cleared: {message}") } else { format!("eke: {message}. {advice}") };
    escape_controls(&text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
