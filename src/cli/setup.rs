//! `init`, `preset`, `completions` and `man`: commands that need no database.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use clap::CommandFactory;
use serde_json::json;

use super::output::unwritable;
use super::{Args, Global, say};
use crate::client::{ClientError, Result, Verdict};
use crate::config::presets;

/// Writes a starter config
#[derive(clap::Args)]
#[command(after_help = "Example:\n  eke init --preset github")]
pub struct InitArgs {
    /// Starts from this vendor's commonest lookup; `eke preset` lists them
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
}

/// Prints a preset as config to copy from; with no name, lists them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  eke preset github-graphql")]
pub struct PresetArgs {
    /// The preset to print, such as github
    name: Option<String>,
}

/// Prints a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  eke completions bash > ~/.local/share/bash-completion/completions/eke")]
pub struct CompletionsArgs {
    /// The shell that will load the script
    shell: clap_complete::Shell,
}

/// Prints the man page
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  eke man | man -l -\n  eke man /usr/local/share/man/man1")]
pub struct ManArgs {
    /// Writes it to this folder instead, with a page for each command
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl InitArgs {
    pub fn run(self, global: &Global) -> Result<Verdict> {
        let (text, path) = (presets::starter(self.preset.as_deref())?, global.config.display());
        let mut file = File::create_new(&global.config).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                ClientError::Usage(format!("{path} exists; edit it, or name another file with --config"))
            }
            _ => unwritable(&global.config, error),
        })?;
        file.write_all(text.as_bytes())?;
        say(&format!("wrote {path}; its comments say what to set and what to try"));
        Ok(Verdict::Done)
    }
}

impl PresetArgs {
    pub fn run(self, global: &Global) -> Result<Verdict> {
        match &self.name {
            Some(name) => write!(io::stdout(), "{}", presets::text(name)?)?,
            None if global.json => writeln!(io::stdout(), "{}", json!(presets::NAMES))?,
            None => writeln!(io::stdout(), "{}", presets::NAMES.join("\n"))?,
        }
        Ok(Verdict::Done)
    }
}

impl CompletionsArgs {
    pub fn run(self) -> Result<Verdict> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Args::command(), "eke", &mut script);
        io::stdout().write_all(&script)?;
        Ok(Verdict::Done)
    }
}

impl ManArgs {
    pub fn run(self) -> Result<Verdict> {
        match self.folder {
            Some(folder) => fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Args::command(), &folder))
                .map_err(|error| unwritable(&folder, error))?,
            None => clap_mangen::Man::new(Args::command()).render(&mut io::stdout())?,
        }
        Ok(Verdict::Done)
    }
}
