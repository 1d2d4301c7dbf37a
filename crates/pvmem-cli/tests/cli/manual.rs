//! The shell examples in the manual.

use pvmem::Medium;

use crate::support::Sandbox;

/// Runs each line of the `sh` blocks in `page`, and returns their number. A line must succeed with no
/// message, and print what its `# prints:` comment says.
pub fn follow(s: &Sandbox, page: &str) -> usize {
    let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let lines = Vec::from_iter(blocks.flat_map(str::lines));
    for line in &lines {
        let printed = s.ok(line);
        if let Some((_, expected)) = line.split_once("# prints: ") {
            assert_eq!(printed, format!("{expected}\n"), "`{line}`");
        }
    }
    lines.len()
}

#[test]
fn the_guide_to_the_command_can_be_followed_in_an_empty_directory() {
    let page = include_str!("../../../../docs/store/cli.md");
    assert!(follow(&Sandbox::new(Medium::File), page) > 0);
}
