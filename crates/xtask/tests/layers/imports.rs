//! Finds which of a crate's files use which, from the paths that they spell out.
//!
//! It reads tokens and no syntax tree, so it sees into macros, and costs CI no build of a parser.
//! It does not look through a glob: a name that came by one counts as the importing module's own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A path's segments. A module's are those after `crate`.
pub type Segments = Vec<String>;

/// For the module of each file, those of the other files that it uses.
pub type Graph = BTreeMap<Segments, BTreeSet<Segments>>;

/// The graph of the library in `package`, without its tests.
pub fn graph(package: &Path) -> Graph {
    let mut sources = Sources { src: package.join("src"), ..Sources::default() };
    sources.read_file(&[]);
    let mut graph: Graph = sources.files.values().map(|file| (file.clone(), [].into())).collect();
    for Mention { module, path, is_reexport } in &sources.mentions {
        let user = &sources.files[module];
        let mut used = sources.resolve(user, module, path);
        used.retain(|file| file != user && !(*is_reexport && file.starts_with(user)));
        graph.entry(user.clone()).or_default().extend(used);
    }
    graph
}

#[derive(Default)]
struct Sources {
    src: PathBuf,
    /// Each module, and that of the file which holds it. They differ for an inline module.
    files: BTreeMap<Segments, Segments>,
    /// The path that a name stands for, by the module that imports it and the name.
    imports: BTreeMap<Segments, Segments>,
    mentions: Vec<Mention>,
}

struct Mention {
    module: Segments,
    path: Segments,
    is_reexport: bool,
}

impl Sources {
    fn read_file(&mut self, module: &[String]) {
        let stem = self.src.join(if module.is_empty() { "lib".into() } else { module.join("/") });
        let text = std::fs::read_to_string(stem.with_extension("rs"))
            .or_else(|_| std::fs::read_to_string(stem.join("mod.rs")))
            .unwrap_or_else(|error| panic!("cannot read the module {}: {error}", stem.display()));
        self.files.insert(module.to_vec(), module.to_vec());
        self.scan(module, text.parse().unwrap());
    }

    fn scan(&mut self, module: &[String], tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let (mut rest, mut is_public) = (&tokens[..], false);
        while let [token, after @ ..] = rest {
            rest = match (token, after) {
                (_, [attribute, item @ ..]) if is(token, "#") && is_for_tests(attribute) => {
                    skip_item(item)
                }
                (_, [TokenTree::Group(scope), item @ ..])
                    if is(token, "pub") && scope.delimiter() == Delimiter::Parenthesis =>
                {
                    item
                }
                (_, [TokenTree::Ident(name), body, after @ ..]) if is(token, "mod") => {
                    let child = join(module, name);
                    if let TokenTree::Group(body) = body {
                        self.files.insert(child.clone(), self.files[module].clone());
                        self.scan(&child, body.stream());
                    } else {
                        self.read_file(&child);
                    }
                    after
                }
                // An exported macro is named as if `lib.rs` had re-exported it.
                (TokenTree::Group(attribute), [_, _, TokenTree::Ident(name), ..])
                    if attribute.stream().to_string() == "macro_export" && !module.is_empty() =>
                {
                    self.imports.insert(join(&[], name), join(module, name));
                    after
                }
                // `use<'a>` is a bound.
                (_, [next, ..]) if is(token, "use") && !is(next, "<") => {
                    let end = after.iter().position(|token| is(token, ";")).unwrap();
                    self.import(module, Vec::new(), &after[..end], is_public);
                    &after[end..]
                }
                (TokenTree::Ident(_), _) => {
                    let (path, after) = split_path(rest);
                    if path.len() > 1 {
                        self.mentions.push(Mention {
                            module: module.to_vec(),
                            path,
                            is_reexport: false,
                        });
                    }
                    after
                }
                (TokenTree::Group(group), _) => {
                    self.scan(module, group.stream());
                    after
                }
                _ => after,
            };
            is_public = is(token, "pub");
        }
    }

    /// Records each leaf of a `use` tree that follows `path`.
    fn import(&mut self, module: &[String], mut path: Segments, tree: &[TokenTree], public: bool) {
        let (segments, rest) = split_path(tree);
        path.extend(segments.into_iter().filter(|segment| segment != "self"));
        let name = match rest {
            [.., TokenTree::Group(branches)] => {
                let branches: Vec<_> = branches.stream().into_iter().collect();
                for branch in branches.split(|token| is(token, ",")).filter(|b| !b.is_empty()) {
                    self.import(module, path.clone(), branch, public);
                }
                return;
            }
            [.., alias_or_glob] => alias_or_glob.to_string(),
            [] => path.last().unwrap().clone(),
        };
        // The path of `use anyhow::anyhow` would lead back to itself.
        if path.first() != Some(&name) {
            self.imports.insert(join(module, name), path.clone());
        }
        self.mentions.push(Mention { module: module.to_vec(), path, is_reexport: public });
    }

    /// The files that `user` depends on through `path`, as spelled in `module`: the item's home, and
    /// any that re-export it on the way and are not ancestors of `user`.
    fn resolve(&self, user: &[String], module: &[String], path: &[String]) -> Vec<Segments> {
        let mut at = module.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let inner = join(&at, segment);
            match segment.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if self.files.contains_key(&inner) => at = inner,
                _ => {
                    let Some(import) = self.imports.get(&inner) else { break };
                    let mut files = self.resolve(user, &at, &[import, &path[index + 1..]].concat());
                    files.extend(Some(self.files[&at].clone()).filter(|by| !user.starts_with(by)));
                    return files;
                }
            }
        }
        // A path that never left its module is to an item of that, or of another crate.
        let is_ours = at != module || path.first().is_some_and(|first| first == "crate");
        is_ours.then(|| self.files[&at].clone()).into_iter().collect()
    }
}

fn join(module: &[String], name: impl ToString) -> Segments {
    [module, &[name.to_string()]].concat()
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string().as_str() == text
}

fn is_for_tests(attribute: &TokenTree) -> bool {
    let text = attribute.to_string().replace(' ', "");
    text == "[cfg(test)]" || text.starts_with("[cfg(all(test,")
}

/// The path that `tokens` start with, and what follows it.
fn split_path(mut tokens: &[TokenTree]) -> (Segments, &[TokenTree]) {
    let mut path = Vec::new();
    while let [TokenTree::Ident(segment), after @ ..] = tokens {
        path.push(segment.to_string());
        match after {
            [one, two, next @ ..] if is(one, ":") && is(two, ":") => tokens = next,
            _ => return (path, after),
        }
    }
    (path, tokens)
}

/// What follows the item, statement, field or arm that `tokens` start with.
fn skip_item(tokens: &[TokenTree]) -> &[TokenTree] {
    const ITEMS: [&str; 8] = ["const", "enum", "fn", "impl", "let", "static", "struct", "type"];
    let mut is_item = false;
    let end = tokens.iter().position(|token| {
        is_item |= ITEMS.iter().any(|keyword| is(token, keyword));
        let is_body = matches!(token, TokenTree::Group(g) if g.delimiter() == Delimiter::Brace);
        is_body || is(token, ";") || (is(token, ",") && !is_item)
    });
    end.map_or(&[], |end| &tokens[end + 1..])
}
