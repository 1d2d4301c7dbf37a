//! Backup, salvage, compaction, protection and history.

use pvmem::{Medium, Options};

use crate::support::{Contents, MIB, Sandbox, awkward_files, contents, noise};

on_both_media!(
    a_backup_is_a_store_that_holds_the_same,
    a_salvage_keeps_what_is_whole_and_names_the_rest,
    compaction_shortens_the_file,
    a_protected_object_cannot_be_changed,
    earlier_versions_are_listed_read_and_restored,
);

fn a_backup_is_a_store_that_holds_the_same(sandbox: &Sandbox) {
    let elsewhere = Sandbox::new(Medium::File);
    sandbox.fill(&awkward_files());
    let backup = format!("pvmem backup S '{}'", elsewhere.path("S").display());
    sandbox.ok(&backup);
    sandbox.refuses(&backup, "already exists");
    assert!(elsewhere.stored() == awkward_files());
}

#[test]
fn a_running_application_can_be_listed_checked_and_backed_up() {
    let sandbox = Sandbox::new(Medium::File);
    let store = sandbox.open(Options::new());
    store.write(|tx| tx.put("only in the log", "yes")).unwrap();
    let said = sandbox.ok(
        "pvmem check S >/dev/null; pvmem backup S B; pvmem ls S; pvmem get B 'only in the log'",
    );
    assert_eq!(said, "only in the log\nyes");
}

fn a_salvage_keeps_what_is_whole_and_names_the_rest(sandbox: &Sandbox) {
    let (mut objects, victim) = (awkward_files(), noise(99, 20_000));
    objects.insert("victim".into(), victim.clone());
    sandbox.fill(&objects);
    sandbox.damage(&victim);
    sandbox.refuses("pvmem backup S B", "\"victim\"");
    let said = sandbox.refuses("pvmem check ./S", "./S is damaged");
    assert!(said.ends_with("help: `pvmem salvage ./S NEW` copies out what is still whole\n"));
    sandbox.ok("dd if=/dev/zero of=S bs=8k count=1 conv=notrunc status=none; mv S old");
    let damaged = sandbox.read("old");
    assert!(
        sandbox
            .warns("pvmem salvage old S")
            .contains("the object \"victim\": its bytes 8192..12288")
    );
    assert!(
        sandbox.stored()[&b"lost+found/victim"[..]]
            == [&victim[..8192], &[0; 4096], &victim[12288..]].concat()
    );
    sandbox.ok("pvmem rm S lost+found/victim");
    assert!(sandbox.stored() == awkward_files() && sandbox.read("old") == damaged);
}

#[test]
fn an_export_goes_on_past_a_damaged_node_and_names_the_range_that_it_hid() {
    let sandbox = Sandbox::new(Medium::File);
    let name = |number: u32| format!("{number:04} is a name that takes some room");
    sandbox.fill(&(0..400).map(|number| (name(number).into(), b"x".into())).collect());
    // A leaf's cells are packed, each an offset and a name. An entry pads its name.
    let (mut bytes, [this, before]) = (sandbox.read("S"), [201, 200].map(name));
    let is_pair = |it: &[u8]| it.starts_with(this.as_bytes()) && it.ends_with(before.as_bytes());
    let at = bytes.windows(2 * this.len() + 8).rposition(is_pair).unwrap();
    bytes[at] ^= 1;
    sandbox.write("S", bytes);
    sandbox.fails("pvmem export S out", "names from");
    let exported = sandbox.read_tree("out");
    assert!((300..400).contains(&exported.len()) && exported.contains_key(name(399).as_bytes()));
}

fn compaction_shortens_the_file(sandbox: &Sandbox) {
    let object = |n: u64| (format!("{n:02}").into_bytes(), noise(n, MIB));
    sandbox.fill(&(0..30).map(object).collect());
    sandbox.ok("pvmem rm S $(seq -w 0 28); pvmem compact S");
    assert!(sandbox.stored() == Contents::from([object(29)]));
    assert!(sandbox.read("S").len() < 4 * MIB);
}

fn a_protected_object_cannot_be_changed(sandbox: &Sandbox) {
    sandbox.fill(&contents([("a", "1"), ("b", "2")]));
    sandbox.refuses("pvmem protect S a nothing", "\"nothing\"");
    sandbox.ok("pvmem protect S a");
    for change in ["pvmem rm S b a", "pvmem mv S b a", "echo 3 | pvmem put S a"] {
        sandbox.fails(change, "\"a\" is write-protected");
    }
    assert_eq!(sandbox.stored(), contents([("a", "1"), ("b", "2")]));
    sandbox.ok("pvmem protect S a --off; pvmem rm S a");
    assert_eq!(sandbox.stored(), contents([("b", "2")]));
}

fn earlier_versions_are_listed_read_and_restored(sandbox: &Sandbox) {
    sandbox.ok("printf one | pvmem put S a; pvmem history S a --keep 2");
    sandbox.ok("for text in two three four; do printf $text | pvmem put S a; done");
    assert_eq!(sandbox.ok("pvmem history S a | awk '{print $1, $2}'"), "3 2\n5 3\n4 4\n");
    assert_eq!(sandbox.ok("pvmem get S a --version 3"), "three");
    sandbox.refuses("pvmem get S a --version 1", "no version 1");
    sandbox.refuses("pvmem restore S a 1", "no version 1");
    sandbox.ok("pvmem restore S a 2");
    assert_eq!(sandbox.stored(), contents([("a", "two")]));
}
