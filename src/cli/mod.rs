//! The commands: each reads its arguments, asks `client`, `worker` or `insight`, and prints.
//!
//! Data goes to standard output, and all else to standard error.

mod args;
mod call;
mod check;
mod connect;
mod control;
mod demo;
mod download;
mod enrich;
mod explain;
mod feed;
mod forecast;
mod get;
mod output;
mod report;
mod rows;
mod run;
mod setup;
mod signals;
mod status;
mod systemd;
mod terminal;
mod wait;

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use log::LevelFilter;

pub use args::Args;

use crate::client::{Client, ClientError, Intent, Result, Verdict};
use crate::config::{Config, Source};
use crate::logging::{self, escape_controls};
use crate::store::StoreError;
use crate::worker::WorkerError;
use args::{Command, Global};

const WRONG_USAGE: u8 = 2;

pub fn main() -> ExitCode {
    let Args { command, global } = Args::parse();
    // Only a worker that is left running has anything to say while all goes well.
    let is_daemon = matches!(&command, Command::Run(run) if run.is_daemon());
    logging::init(if is_daemon { LevelFilter::Info } else { LevelFilter::Warn });
    ExitCode::from(match dispatch(command, &global) {
        Ok(verdict) => exit_code(verdict),
        // A reader that closes the pipe, as `head` does, has all that it wanted.
        Err(ClientError::Io(error)) if error.kind() == ErrorKind::BrokenPipe => 0,
        Err(error) => {
            let priority = logging::error_priority();
            format!("error: {error}").lines().for_each(|line| say(&format!("{priority}{line}")));
            exit_code_of(&error)
        }
    })
}

fn dispatch(command: Command, global: &Global) -> Result<Verdict> {
    signals::survive_file_size_limit()?;
    match command {
        Command::Demo(demo) => demo.run(global),
        Command::Init(init) => init.run(global),
        Command::Preset(preset) => preset.run(global),
        Command::Check(check) => check.run(global),
        Command::Connect(connect) => connect.run(global),
        Command::Run(run) => run.run(global),
        Command::Enqueue(enqueue) => enqueue.run(global),
        Command::Wait(wait) => wait.run(global),
        Command::Get(get) => get.run(global),
        Command::Enrich(enrich) => enrich.run(global),
        Command::Download(download) => download.run(global),
        Command::Call(call) => call.run(global),
        Command::Import(import) => import.run(global),
        Command::Export(export) => export.run(global),
        Command::Status(status) => status.run(global),
        Command::Explain(explain) => explain.run(global),
        Command::Forecast(forecast) => forecast.run(global),
        Command::Report(report) => report.run(global),
        Command::Doctor(doctor) => doctor.run(global),
        Command::Pause(target) => target.pause(global),
        Command::Resume(target) => target.resume(global),
        Command::Retry(jobs) => jobs.retry(global),
        Command::Cancel(jobs) => jobs.cancel(global),
        Command::Forget(forget) => forget.run(global),
        Command::Completions(completions) => completions.run(),
        Command::Man(man) => man.run(),
    }
}

fn exit_code(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Done => 0,
        Verdict::NeedsPerson => 1,
        Verdict::Unfinished => 75,
    }
}

fn exit_code_of(error: &ClientError) -> u8 {
    match error {
        ClientError::Store(error) | ClientError::Worker(WorkerError::Store(error)) => match error {
            StoreError::Unusable { .. } => WRONG_USAGE,
            _ if error.is_passing() => exit_code(Verdict::Unfinished),
            _ => exit_code(Verdict::NeedsPerson),
        },
        ClientError::Config(_)
        | ClientError::Input(_)
        | ClientError::Usage(_)
        | ClientError::Worker(WorkerError::Config(_)) => WRONG_USAGE,
        ClientError::Io(error) if error.kind() == ErrorKind::AddrInUse => exit_code(Verdict::Unfinished),
        ClientError::Worker(_) | ClientError::Io(_) => exit_code(Verdict::NeedsPerson),
    }
}

impl Global {
    fn load(&self) -> Result<Arc<Config>> {
        Ok(Arc::new(Config::load(&self.config)?))
    }

    fn client_for(&self, source: &str) -> Result<Client> {
        Ok(self.client_after(source, |_, _| Ok(()))?.0)
    }

    /// Looks at the source and the rest of what was asked first, so that a mistyped command makes no database.
    fn client_after<T>(
        &self,
        source: &str,
        read: impl FnOnce(&Config, &Arc<Source>) -> Result<T>,
    ) -> Result<(Client, T)> {
        let config = self.load()?;
        let asked = read(&config, config.source(source)?)?;
        Ok((self.client_of(config)?, asked))
    }

    fn client_of(&self, config: Arc<Config>) -> Result<Client> {
        self.open(config, Intent::Work)
    }

    /// For a command that changes nothing.
    fn reader_of(&self, config: Arc<Config>) -> Result<Client> {
        self.open(config, Intent::Read)
    }

    fn open(&self, config: Arc<Config>, intent: Intent) -> Result<Client> {
        Client::open(config, self.caller.clone().filter(|caller| !caller.is_empty()), intent)
    }

    /// Prints a report as one line of JSON.
    fn report(&self, report: &impl serde::Serialize) -> Result<Verdict> {
        writeln!(io::stdout(), "{}", serde_json::to_string(report).map_err(io::Error::from)?)?;
        Ok(Verdict::Done)
    }

    /// Says what a command has done: as JSON, or in words to a person at a terminal. Cron gets nothing to mail.
    fn done(&self, json: &serde_json::Value, words: &str) -> Result<Verdict> {
        if self.json {
            writeln!(io::stdout(), "{json}")?;
        } else if io::stderr().is_terminal() {
            say(words);
        }
        Ok(Verdict::Done)
    }
}

/// One line on standard error, whatever a key or a vendor has put in it.
fn say(line: &str) {
    writeln!(io::stderr(), "{}", escape_controls(line)).ok();
}
