//! A crate's public API, read from its rustdoc pages. Their JSON form needs a nightly toolchain.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use regex_lite::Regex;

use super::one_line;

/// One sorted line for each declaration, method and implementation of a trait.
pub fn api(pages: &Path) -> Result<String> {
    let link = Regex::new(r#"<li><a href="([^"]+\.html)">([\w:]+)</a></li>"#)?;
    let part = Regex::new(
        r#"(?s)<h2 id="([^"]*)"|<(pre|h3|h4) class="(?:rust item-decl|code-header)">(.*?)</(?:pre|h3|h4)>"#,
    )?;
    let tag = Regex::new(r"<[^>]*>|ⓘ|Show \d+ (fields|variants)")?;
    let text = |html: &str| {
        let plain = tag.replace_all(&html.replace("<div", " <div"), "").into_owned();
        let line = one_line(&html_escape::decode_html_entities(&plain));
        line.replace("( ", "(").replace(", )", ")")
    };

    let mut lines = BTreeSet::new();
    for item in link.captures_iter(&fs::read_to_string(pages.join("all.html"))?) {
        let page = fs::read_to_string(pages.join(&item[1]))?;
        let (mut section, mut block, before) = ("", String::new(), lines.len());
        for found in part.captures_iter(&page) {
            if let Some(id) = found.get(1) {
                section = id.as_str();
                continue;
            }
            let (level, code) = (&found[2], text(&found[3]));
            if level == "h3" {
                block.clone_from(&code);
            }
            let own = match (section, level) {
                // A line for each field or variant, so that adding one alters no other.
                ("", "pre") if code.contains('{') => found[3].lines().map(text).collect(),
                ("", "pre") => vec![code],
                ("implementations", "h4") => vec![format!("{block}: {code}")],
                ("trait-implementations", "h4") if code.starts_with("type ") => {
                    vec![format!("{block}: {code}")]
                }
                ("trait-implementations" | "implementors" | "foreign-impls", "h3") => vec![code],
                // The other automatic traits come and go with the compiler.
                ("synthetic-implementations", "h3")
                    if [" Send for", " Sync for"].iter().any(|name| code.contains(name)) =>
                {
                    vec![code]
                }
                _ => continue,
            };
            let is_ours = |line: &&String| line.len() > 1 && !line.contains("StructuralPartialEq");
            lines.extend(own.iter().filter(is_ours).map(|line| format!("{}: {line}\n", &item[2])));
        }
        ensure!(lines.len() > before, "rustdoc's page {} has an unknown layout", &item[1]);
    }
    ensure!(!lines.is_empty(), "rustdoc's index of {} has an unknown layout", pages.display());
    Ok(lines.into_iter().collect())
}
