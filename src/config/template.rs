//! Text and JSON with placeholders in them. `protocol` fills them.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Placeholder {
    Key,
    Keys,
    Each,
    Scope,
    Cursor,
    Page,
    Offset,
    PageSize,
    Since,
    Until,
    #[strum(to_string = "field.{0}")]
    Field(String),
    Token,
    Jwt,
    #[strum(to_string = "secret.{0}")]
    Secret(String),
}

impl Placeholder {
    /// Whether its value comes from an account, and must never be stored or shown.
    pub fn is_secret(&self) -> bool {
        matches!(self, Placeholder::Token | Placeholder::Jwt | Placeholder::Secret(_))
    }

    pub fn field_name(&self) -> Option<&str> {
        if let Placeholder::Field(name) = self { Some(name) } else { None }
    }

    pub fn secret_name(&self) -> Option<&str> {
        if let Placeholder::Secret(name) = self { Some(name) } else { None }
    }
}

/// What follows the colon in `{key:path}` or `{keys:number}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain,
    Path,
    Number,
    /// Percent-encoded wherever it stands, as OAuth wants a client secret. Users cannot write it.
    Encoded,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Literal(String),
    Slot(Placeholder, Form),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text(pub Vec<Piece>);

impl Text {
    pub fn literal(text: &str) -> Text {
        Text(vec![Piece::Literal(text.into())])
    }

    pub fn slot(placeholder: Placeholder) -> Text {
        Text(vec![Piece::Slot(placeholder, Form::Plain)])
    }

    pub fn as_literal(&self) -> Option<&str> {
        if let [Piece::Literal(text)] = &self.0[..] { Some(text) } else { None }
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.0.iter().filter_map(|piece| if let Piece::Slot(placeholder, _) = piece { Some(placeholder) } else { None })
    }

    pub fn literals(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| if let Piece::Literal(text) = piece { Some(text.as_str()) } else { None })
    }

    /// The text with `stand_in` for each placeholder.
    pub fn with_each_slot(&self, stand_in: &str) -> String {
        self.0.iter().map(|piece| if let Piece::Literal(text) = piece { text } else { stand_in }).collect()
    }

    /// The names of the fields that it holds.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.placeholders().filter_map(Placeholder::field_name)
    }

    /// Each `{word}` in it that is no placeholder, and so is sent as it stands.
    pub fn braced_words(&self) -> impl Iterator<Item = &str> {
        let words = self.literals().flat_map(|text| text.split('{').skip(1).filter_map(|rest| rest.split_once('}')));
        words.filter(|(_, after)| !after.starts_with('}')).map(|(word, _)| word)
    }

    pub fn holds_secret(&self) -> bool {
        self.placeholders().any(Placeholder::is_secret)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Json {
    /// Sent as it stands, as a GraphQL document is.
    Literal(Value),
    Text(Text),
    Array(Vec<Json>),
    /// An array that repeats this element for each key of the batch.
    Each(Box<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    pub fn texts(&self) -> Vec<&Text> {
        match self {
            Json::Literal(_) => Vec::new(),
            Json::Text(text) => vec![text],
            Json::Array(elements) => elements.iter().flat_map(Json::texts).collect(),
            Json::Each(element) => element.texts(),
            Json::Object(members) => members.iter().flat_map(|(_, value)| value.texts()).collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub value: Text,
    /// Written as `["{keys}"]` or `["{field.NAME}"]`: sent once for each key.
    pub repeats: bool,
}
