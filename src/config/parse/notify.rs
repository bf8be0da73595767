//! `[notify]`. No error here shows a value, since the mistake may be a webhook's URL written in its place.

use super::node::{Field, Result};
use super::secret;
use crate::config::Channel;

pub const KEYS: &[&str] = &["command", "webhook_env"];

pub fn channels(table: Field) -> Result<Vec<Channel>> {
    let cure = r#"expected a table with command = ["PROGRAM", "ARGUMENT"], webhook_env = "VARIABLE", or both"#;
    table.ensure(table.value().is_table(), cure)?;
    table.allow(&[KEYS])?;
    let channels: Vec<_> =
        [table.optional("command", command)?, table.optional("webhook_env", webhook)?].into_iter().flatten().collect();
    table.ensure(!channels.is_empty(), cure)?;
    Ok(channels)
}

fn command(node: Field) -> Result<Channel> {
    node.program(r#"["mail", "-s", "eke", "root"]"#).map(Channel::Command)
}

fn webhook(node: Field) -> Result<Channel> {
    let cure = r#"expected the name of the environment variable that holds the URL, as "EKE_WEBHOOK", with no `$`"#;
    Ok(Channel::Webhook { variable: secret::variable(node).map_err(|_| node.error(cure))? })
}
