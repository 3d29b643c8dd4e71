//! A type as a tree for people, with a line for each field and classes by their own names.

use super::Plan;
use super::types::Type;

/// One field of a column's type, and the fields inside it.
#[derive(Clone, Debug)]
pub struct Branch {
    name: String,
    label: String,
    children: Vec<Branch>,
}

impl Branch {
    fn new(name: &str, target: &Type) -> Self {
        let (label, children) = match target {
            Type::Struct(record) => {
                let fields = record.fields.iter();
                let fields = fields.map(|(k, t)| Self::new(record.rename.get(k).unwrap_or(k), t));
                let class = record.class.as_deref().unwrap_or("struct");
                (class.to_owned(), fields.collect())
            }
            Type::Tuple(items) => {
                let items = items.iter().zip(0..);
                let items = items.map(|(item, at)| Self::new(&format!("[{at}]"), item));
                ("tuple".to_owned(), items.collect())
            }
            Type::List(item) | Type::Array(item) | Type::FixedSizeList { item, .. } => {
                ("list".to_owned(), vec![Self::new("[]", item)])
            }
            Type::Map { key, value, .. } => {
                let entry = vec![Self::new("key", key), Self::new("value", value)];
                ("map".to_owned(), entry)
            }
            Type::Kinds(kinds) => {
                let kinds = kinds.iter().map(|(name, kind)| Self::new(name, kind));
                ("one of".to_owned(), kinds.collect())
            }
            Type::Pairs { key, value } => (
                "pairs".to_owned(),
                vec![Self::new("[]", &Type::pair(key, value))],
            ),
            Type::Object { class, value } => {
                let mut inner = Self::new(name, value);
                inner.label = format!("{}({})", without_modules(class), inner.label);
                return inner;
            }
            _ => (String::new(), Vec::new()),
        };
        // A container of plain values reads better on one line.
        let is_open = matches!(target, Type::Struct(_) | Type::Kinds(_))
            || children.iter().any(|child| !child.children.is_empty());
        let (label, children) = match is_open {
            true => (label, children),
            false => (target.to_string(), Vec::new()),
        };
        Self {
            name: name.to_owned(),
            label: without_modules(&label),
            children,
        }
    }

    /// The name of the field, or `[]` for the items of a list.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type, without the fields that are its children.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The fields inside it, in the order of its Arrow type.
    pub fn children(&self) -> &[Self] {
        &self.children
    }

    /// This field and all inside it, depth first, each after the lines that are drawn up to it.
    pub fn lines(&self) -> Vec<(String, &Self)> {
        let mut lines = vec![(String::new(), self)];
        for (child, number) in self.children.iter().zip(1..) {
            let is_last = number == self.children.len();
            let (first, later) = if is_last {
                ("└ ", "  ")
            } else {
                ("├ ", "│ ")
            };
            lines.extend(child.lines().into_iter().map(|(start, branch)| {
                let own = if start.is_empty() { first } else { later };
                ([own, &start].concat(), branch)
            }));
        }
        lines
    }
}

/// `list<enum Color>` for `list<enum shapes.Color>`.
fn without_modules(label: &str) -> String {
    let label = label.replace(".<locals>", "");
    let words = label.split_inclusive(['<', '>', ',', ' ']);
    String::from_iter(words.map(|word| word.rsplit('.').next().unwrap_or(word)))
}

impl Plan {
    /// The type of the object column at `path` as a tree. Its root has the dotted path as its name.
    pub fn tree(&self, path: &[impl AsRef<str>]) -> Option<Branch> {
        let name = Vec::from_iter(path.iter().map(AsRef::as_ref)).join(".");
        Some(Branch::new(&name, self.target(path)?))
    }

    /// The [tree](Self::tree) of each column.
    pub fn trees(&self) -> Vec<Branch> {
        self.paths().filter_map(|path| self.tree(path)).collect()
    }
}
