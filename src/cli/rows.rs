//! The arguments by which `enqueue`, `get` and `check` name keys and their fields.

use serde_json::Value;

use crate::client::{Asked, ClientError, Result, usage};
use crate::config::Source;
use crate::protocol::Fields;

#[derive(clap::Args)]
pub struct FieldArgs {
    /// A value for {field.NAME} in the lookup. With no KEY, the key is made from these
    #[arg(id = "field", long = "field", value_name = "NAME=VALUE", value_parser = field)]
    fields: Vec<(String, String)>,
}

fn field(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a field's name and its text, as city=Oslo")?;
    Ok((name.into(), Value::from(value).to_string()))
}

impl FieldArgs {
    /// Each of `keys` with these fields.
    pub fn with_keys(&self, source: &Source, keys: Vec<String>) -> Result<Vec<Asked>> {
        if keys == ["-"] {
            let cure = "write --file - to read standard input, which can also hold the key \"-\"";
            return Err(ClientError::Usage(format!("a lone - is not taken as a key; {cure}")));
        }
        usage::keys(&keys)?;
        if self.fields.is_empty() {
            return Asked::all_bare(keys);
        }
        let keys = if keys.is_empty() { vec![None] } else { keys.into_iter().map(Some).collect() };
        let fields = Fields::new(self.fields.iter().map(|(name, json)| (name.as_str(), json)));
        let asked = |key| Asked::new(source, key, 1, fields.as_ref()?);
        keys.into_iter().map(asked).collect::<Result<_, _>>().map_err(ClientError::Usage)
    }
}
