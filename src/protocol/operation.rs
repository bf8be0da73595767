//! The operation in a GraphQL document: what to call it, and how to make it ask for a field as well.

use apollo_parser::Parser;
use apollo_parser::cst::{
    CstNode, Definition, Directives, Field, FragmentDefinition, OperationDefinition, Selection, SelectionSet,
};
use foldhash::{HashMap, HashSet};

/// A larger or deeper document is sent as it is, unread.
const MAX_DOCUMENT_BYTES: usize = 256 << 10;
const MAX_DEPTH: usize = 100;
/// How many root fields name an operation that has no name.
const NAMING_FIELDS: usize = 3;

pub struct Operation<'a> {
    text: &'a str,
    definition: OperationDefinition,
    root: SelectionSet,
    fragments: HashMap<String, FragmentDefinition>,
}

/// A document that asks for more than it did.
pub struct Extended {
    pub text: String,
    /// The fields that lead to the outermost one that is new in the answer.
    pub added: Vec<String>,
}

/// A field, be it selected directly or through fragments.
struct SelectedField {
    field: Field,
    /// A directive may leave it out of the answer.
    is_conditional: bool,
}

impl<'a> Operation<'a> {
    /// Finds the operation that a server would run. `None` if there is none, or `text` is not GraphQL.
    pub fn parse(text: &'a str, name: Option<&str>) -> Option<Operation<'a>> {
        let tree = (text.len() <= MAX_DOCUMENT_BYTES).then(|| Parser::new(text).recursion_limit(MAX_DEPTH).parse());
        let tree = tree.filter(|tree| tree.errors().next().is_none())?;
        let (mut operations, mut fragments) = (Vec::new(), HashMap::default());
        for definition in tree.document().definitions() {
            match definition {
                Definition::OperationDefinition(operation) => operations.push(operation),
                Definition::FragmentDefinition(fragment) => {
                    fragments.insert(fragment.fragment_name()?.name()?.text().to_string(), fragment);
                }
                _ => return None,
            }
        }
        operations.retain(|it| name.is_none_or(|name| it.name().is_some_and(|own| own.text() == name)));
        let [definition] = <[_; 1]>::try_from(operations).ok()?;
        Some(Operation { text, root: definition.selection_set()?, definition, fragments })
    }

    /// It is neither a mutation nor a subscription.
    pub fn is_query(&self) -> bool {
        self.definition.operation_type().is_none_or(|kind| kind.query_token().is_some())
    }

    /// Its own name, or else its first root fields, each with the first object in it: `repository.issues`. The root
    /// field `ignored` counts only if it is the only one.
    pub fn name(&self, ignored: Option<&str>) -> String {
        if let Some(name) = self.definition.name() {
            return name.text().to_string();
        }
        let mut roots = self.fields([self.root.clone()]);
        roots.retain(|root| Some(root.name().as_str()) != ignored);
        let mut names = Vec::new();
        for root in &roots {
            let inner =
                self.fields(root.field.selection_set()).into_iter().find(|it| it.field.selection_set().is_some());
            let name = inner.map_or_else(|| root.name(), |inner| format!("{}.{}", root.name(), inner.name()));
            if !names.contains(&name) {
                names.push(name);
            }
            if names.len() == NAMING_FIELDS {
                break;
            }
        }
        if names.is_empty() { ignored.unwrap_or_default().into() } else { names.join(",") }
    }

    /// The document with the field at `path` selected too. `None` if it is there already, or if adding it could
    /// change what the client gets: the operation is no query, or uses one of the names in another way.
    pub fn asking_for(&self, path: &[String]) -> Option<Extended> {
        let mut sets = vec![self.root.clone()];
        for (depth, name) in path.iter().enumerate().filter(|_| self.is_query()) {
            let mut same = self.fields(sets);
            same.retain(|selected| selected.key() == *name);
            if same.is_empty() {
                // A server merges fields of one name, so the whole path can be added at the root. At the root's end
                // it moves the positions in the vendor's error messages least.
                let (before, after) = self.text.split_at(self.root.r_curly_token()?.text_range().start().into());
                let text = format!("{before} {}{} {after}", path.join(" { "), " }".repeat(path.len() - 1));
                return Some(Extended { text, added: path[..=depth].to_vec() });
            }
            if same.iter().any(|it| it.is_conditional || it.name() != *name || it.field.arguments().is_some()) {
                return None;
            }
            sets = same.iter().filter_map(|selected| selected.field.selection_set()).collect();
        }
        None
    }

    /// The fields that these sets select, in the order written. A fragment is followed once, so a cycle ends.
    fn fields(&self, sets: impl IntoIterator<Item = SelectionSet>) -> Vec<SelectedField> {
        let mut open: Vec<_> = sets.into_iter().map(|set| (set.selections(), false)).collect();
        let (mut fields, mut followed) = (Vec::new(), HashSet::default());
        while let Some((selections, is_conditional)) = open.last_mut() {
            let Some(selection) = selections.next() else {
                open.pop();
                continue;
            };
            let has_directive = selection.syntax().children().any(|it| Directives::can_cast(it.kind()));
            let is_conditional = *is_conditional || has_directive;
            let inner = match selection {
                Selection::Field(field) => {
                    fields.push(SelectedField { field, is_conditional });
                    None
                }
                Selection::InlineFragment(fragment) => fragment.selection_set(),
                Selection::FragmentSpread(spread) => {
                    let name = spread.fragment_name().and_then(|name| Some(name.name()?.text().to_string()));
                    let name = name.filter(|name| followed.insert(name.clone()));
                    name.and_then(|name| self.fragments.get(&name)?.selection_set())
                }
            };
            open.extend(inner.map(|set| (set.selections(), is_conditional)));
        }
        fields
    }
}

impl SelectedField {
    fn name(&self) -> String {
        self.field.name().map(|name| name.text().to_string()).unwrap_or_default()
    }

    /// Its name in the answer.
    fn key(&self) -> String {
        self.field.alias().and_then(|alias| alias.name()).map_or_else(|| self.name(), |name| name.text().to_string())
    }
}
