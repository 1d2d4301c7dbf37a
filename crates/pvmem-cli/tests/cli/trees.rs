//! What import and export keep besides bytes, and how that stays right as the store changes.

use pvmem::{Options, Table};

use crate::support::{Sandbox, contents};

on_both_media!(
    a_tree_comes_back_as_it_was_by_every_route,
    owners_come_back_for_root_and_nobody_else_gains_by_them,
    an_entry_that_changed_kind_is_replaced,
    no_link_in_the_store_leads_out_of_the_directory,
    attributes_follow_renames_and_end_with_the_bytes_that_had_them,
    a_prefix_is_a_directory_however_it_is_spelled,
    delete_mirrors_the_source_unless_anything_failed,
    rm_removes_a_whole_tree_and_no_neighbour,
    an_unchanged_file_is_not_read_and_any_change_is_seen,
    a_private_top_stays_private_in_a_directory_that_is_there,
    damage_to_the_records_costs_no_file,
);

/// A line for each entry under `root`, with all that is to be kept of it.
fn listing(s: &Sandbox, root: &str) -> String {
    s.ok(&format!("cd {root}; find . -printf '%p %y %m %U:%G %T@ %l\\n' | LC_ALL=C sort"))
}

/// The paths under `root` with their kinds.
fn kinds(s: &Sandbox, root: &str) -> String {
    s.ok(&format!("cd {root}; find . -mindepth 1 -printf '%P:%y\\n' | LC_ALL=C sort | xargs"))
}

fn a_tree_comes_back_as_it_was_by_every_route(s: &Sandbox) {
    s.ok("mkdir -p in/{empty,a/b,a.d,read-only,shared}; cd in; echo 1 >a/b/f; echo 2 >a.txt
          echo 3 >read-only/f; echo 4 >tool; : >nothing; long=$(printf 'x%.0s' {1..200}); mkdir $long
          ln -s a/b/f link; ln -s 'a//./b/' untidy; ln -s /no/where a/dangling; ln -s $long//$long $long/far
          chmod 4751 tool; chmod 640 a.txt; chmod 1777 shared; chmod 2750 a/b; chmod 444 read-only/f
          chmod 555 read-only; chmod 750 .
          touch -h -d @1000000000.123456789 link a/b/f a/b a empty .; touch -d @1500000000 tool");
    let expected = listing(s, "in");
    let routes = [
        "pvmem import S in; pvmem export S out",
        "pvmem import S in; pvmem export S out; pvmem import S in; pvmem export S out",
        "pvmem import T in; pvmem backup T S; pvmem compact S; pvmem export S out",
        "tar -c --format=posix -C in . | pvmem import S --tar; pvmem export S out",
        "pvmem import S in; mkdir -p out/read-only; pvmem export S --tar | tar -xp -C out",
        "pvmem import T in; pvmem export T --tar | pvmem import S --tar; pvmem export S out",
    ];
    for route in routes {
        s.ok(&format!("umask 077; {route}; diff -r --no-dereference in out"));
        assert_eq!(listing(s, "out"), expected, "{route}");
        s.ok("chmod -R u+w out; rm -rf S T out");
    }
    s.ok("chmod -R u+w in; mkdir old; touch -d @-1.25 old/fraction; touch -d @-86400 old/whole
          tar -c --format=gnu -C old whole | pvmem import T --tar; pvmem export T gnu
          pvmem import U old; pvmem export U --tar | pvmem import S --tar; pvmem export S out");
    assert_eq!(listing(s, "out"), listing(s, "old"));
    assert_eq!(s.ok("stat -c %Y gnu/whole"), "-86400\n");
}

fn owners_come_back_for_root_and_nobody_else_gains_by_them(s: &Sandbox) {
    s.ok("mkdir -m 755 in; echo >in/tool; ln -s tool in/link; chmod 6754 in/tool
          tar -c --owner=:3000000 --group=:4321 -C in . | pvmem import S --tar");
    let members = s.ok("pvmem export S --tar | tar -tv --numeric-owner | cut -d' ' -f2 | uniq");
    assert_eq!(members, "3000000/4321\n");
    let show = "stat -c '%a %u:%g' out/tool out/link";
    let (me, mut export) = (s.ok("echo -n $(id -u):$(id -g)"), "pvmem export S out".to_owned());
    if rustix::process::geteuid().is_root() {
        let restored = s.ok(&format!("{export}; {show}; chown -R 0 out; rm -r out"));
        assert_eq!(restored, "6754 3000000:4321\n777 3000000:4321\n");
        export = format!("setpriv --bounding-set -chown {export} 2>&1 | grep -q '3 paths in out'");
    }
    assert_eq!(s.ok(&format!("{export}; {show}")), format!("744 {me}\n777 {me}\n"));
}

fn an_entry_that_changed_kind_is_replaced(s: &Sandbox) {
    let make = |kind, name: &str| match kind {
        'f' => format!("echo {name} >{name}"),
        'l' => format!("ln -s kept {name}"),
        _ => format!("mkdir -p {name}/sub; echo >{name}/sub/f; ln -s f {name}/l"),
    };
    let changes = ["fd", "fl", "df", "dl", "lf", "ld"];
    for import in ["pvmem import S in", "tar -c -C in . | pvmem import S --tar"] {
        s.ok("rm -rf S out");
        for step in 0..2 {
            let all = changes.map(|name| make(name.chars().nth(step).unwrap(), name)).join("; ");
            s.ok(&format!("rm -rf in; mkdir in; (cd in; echo >df.txt; {all}); {import}"));
        }
        s.ok("pvmem export S out; diff -r --no-dereference in out");
        assert_eq!(s.stored(), s.read_tree("in"));
    }
    // This archive has no member for the directory.
    s.ok("rm in/df; mkdir in/df; echo >in/df/f; tar -c -C in df/f | pvmem import S --tar");
    s.ok("pvmem export S again; diff -r --no-dereference in again");
}

fn no_link_in_the_store_leads_out_of_the_directory(s: &Sandbox) {
    s.ok("mkdir -p in outside later/{up,abs/d}; echo precious >outside/f; echo new | tee later/{up,abs}/f
          ln -s ../outside in/up; ln -s $PWD/outside in/abs; ln -s ../outside/f in/file
          tar -cf a.tar -C in .; tar -rf a.tar -C later up/f abs/f abs/d");
    let before = listing(s, "outside");
    s.ok("pvmem import S in; pvmem export S earlier; pvmem import T --tar a.tar");
    s.fill(&contents([("up/f", "new"), ("abs/f", "new"), ("file", "new")]));
    s.ok("pvmem export S out; pvmem export T other; mkdir x; pvmem export T --tar | tar -x -C x");
    assert_eq!(kinds(s, "out"), "abs/f:f abs:d file:f up/f:f up:d\n");
    assert_eq!(kinds(s, "other"), "abs/d:d abs/f:f abs:d file:l up/f:f up:d\n");
    assert_eq!(kinds(s, "x"), kinds(s, "other"));
    s.fails("pvmem export S earlier", "0 files exported, 3 failed");
    s.fails("pvmem export T earlier", "1 file exported, 3 failed");

    // Records that no import would make.
    type Record = (u32, u32, u32, i64, u32, &'static [u8]);
    const RECORDS: Table<[u8], Record> = Table::new("pvmem/tree");
    let forge = |tx: &mut pvmem::Tx<'_>| {
        RECORDS.insert(tx, b"../outside/", (0o40777, 0, 0, 0, 0, b""))?;
        RECORDS.insert(tx, b"../outside/l", (0o120777, 0, 0, 0, 0, b"f"))?;
        RECORDS.insert(tx, b"z", (0o40777, 0, 0, 0, 0, b""))
    };
    s.open(Options::new()).write(forge).unwrap();
    s.fails("pvmem export S forged", "3 files exported, 3 failed");
    assert_eq!(listing(s, "outside"), before);
    assert_eq!(s.read("outside/f"), b"precious\n");
}

fn attributes_follow_renames_and_end_with_the_bytes_that_had_them(s: &Sandbox) {
    s.ok("mkdir -p in/dir/sub; cd in; for f in moved renamed put edited remade narrowed secret; do
          echo $f >$f; done; chmod 4755 *; chmod 755 dir; ln -s a link; ln -s b over; ln -s c gone
          touch -h -d @5 *; cd ..; pvmem import S in
          pvmem mv S moved moved2; pvmem mv S link link2; pvmem rm S gone
          echo put | pvmem put S put; echo x | pvmem put S over; pvmem rm S over");
    s.refuses("pvmem mv S link2 dir", "a link cannot replace the directory");
    s.refuses("pvmem mv -n S put link2", "already has");
    let change = |tx: &mut pvmem::Tx<'_>| {
        tx.rename("renamed", "renamed2")?;
        tx.append("edited", "more")?;
        tx.delete("remade")?;
        tx.put("remade", "remade\n")?;
        tx.set_mode("narrowed", Some(0o400))?;
        tx.delete("secret")?;
        tx.put("dir", "a file now")
    };
    s.open(Options::new()).write(change).unwrap();
    let show = "rm -rf out; umask 022; pvmem export S out; cd out
                for f in *; do echo $f $(stat -c %a $f) $(stat -c %Y $f | grep -x 5); done";
    let expected = "dir 600\nedited 600\nlink2 777 5\nmoved2 4755 5\nnarrowed 400\nput 600\n\
                    remade 600\nrenamed2 4755 5\n";
    assert_eq!(s.ok(show), expected);
    assert_eq!(s.ok("pvmem compact S; grep -ac secret S || :"), "0\n");
    assert_eq!(s.ok(show), expected);
    assert!(s.warns("pvmem dump S").contains("has no table"));
}

fn a_prefix_is_a_directory_however_it_is_spelled(s: &Sandbox) {
    s.ok("mkdir -p in/d; echo 1 >in/d/f; ln in/d/f in/hard; ln -s d in/l; echo | pvmem put S var/db2");
    for prefix in ["/var/db", "var/db/", "./var//db/."] {
        s.ok(&format!("pvmem import S in --prefix {prefix}; pvmem export S out --prefix {prefix}"));
        assert_eq!(s.ok("pvmem ls S"), "var/db/d/f\nvar/db/hard\nvar/db2\n");
        assert_eq!(listing(s, "out"), listing(s, "in"));
    }
    s.ok("tar -c --format=posix -C in . | pvmem import S --tar --prefix x; mkdir copy
          pvmem export S --tar --prefix x | tar -xp -C copy; pvmem export S all");
    assert_eq!([listing(s, "copy"), listing(s, "all/var/db")], [(); 2].map(|()| listing(s, "in")));
    s.refuses("pvmem export S none --prefix var/d", "has nothing under \"var/d/\"");
    s.fails("pvmem import S in --prefix var/db2/x", "\"var/db2\" in S is a file or a link");
    for (prefix, why) in [("a/../b", "no `..`"), ("''", "is empty"), ("$'a\\r'", "line end")] {
        let refusal =
            s.ok(&format!("pvmem import S in --delete --prefix {prefix} 2>&1 || echo $?"));
        assert!(refusal.contains(why) && refusal.ends_with("2\n"), "{refusal}");
    }
}

fn delete_mirrors_the_source_unless_anything_failed(s: &Sandbox) {
    s.ok("mkdir -p in/{old,kept}; echo | tee in/{a,old/f,kept/f}; ln -s a in/l; echo | pvmem put S pq");
    s.ok("pvmem import S in --prefix p; rm -r in/{old,l}; chmod 0 in/kept");
    s.fill(&(0..5000).map(|n| (format!("p/stray/{n}").into(), vec![])).collect());
    let said = s.fails("pvmem import S in --prefix p --delete", "1 failed");
    assert!(said.contains("nothing was deleted"), "{said}");
    s.refuses("tar -cT /dev/null | pvmem import S --tar --delete", "is an empty archive");
    assert_eq!(s.stored().len(), 5004);
    s.ok("chmod 755 in/kept; pvmem import S in --prefix p --delete; pvmem export S out");
    assert_eq!(kinds(s, "out"), "p/a:f p/kept/f:f p/kept:d p:d pq:f\n");
    s.ok("tar -c -C in kept | pvmem import S --tar --delete; pvmem export S last");
    assert_eq!(kinds(s, "last"), "kept/f:f kept:d\n");
}

fn rm_removes_a_whole_tree_and_no_neighbour(s: &Sandbox) {
    s.ok("mkdir -p in/{a/b/empty,a.d,e}; echo | tee in/{a/f,a/b/f,ab,z}; ln -s a in/l; pvmem import S in");
    assert!(s.refuses("pvmem rm S a", "is a directory").contains("rm -r"));
    for missing in ["/", ".", "a/b/nothing"] {
        s.refuses(&format!("pvmem rm -r S a {missing}"), "has no object");
    }
    s.refuses("pvmem rm -r S ''", "cannot be empty");
    s.fails("pvmem protect S a/f; pvmem rm -r S a", "protected");
    assert_eq!(s.stored().len(), 4);
    s.ok("pvmem protect --off S a/f; pvmem rm -r S a/ a/b e l z; pvmem export S out");
    assert_eq!(kinds(s, "out"), "a.d:d ab:f\n");
}

fn an_unchanged_file_is_not_read_and_any_change_is_seen(s: &Sandbox) {
    s.ok("mkdir in; seq 300000 | tee in/{a,b} >/dev/null; seq 90000 >in/c; pvmem import S in");
    // A shell's count takes in those of the children that it has waited for.
    let read_by = |line: &str| -> usize {
        s.ok(&format!("{line}; awk '/rchar/ {{ printf $2 }}' /proc/$$/io; :")).parse().unwrap()
    };
    let (idle, least) = (read_by("pvmem protect --off S a"), s.read("in/c").len());
    assert!(read_by("pvmem import S in") < idle + least / 2);
    assert!(read_by("pvmem import S in --compare") > 8 * least);

    // The same size and the same time, at once; and the store's side.
    s.ok("for n in 1 2 3; do echo $n >in/c; touch -d @5 in/c; pvmem import S in
          pvmem get S c | cmp - in/c; done");
    s.open(Options::new()).write(|tx| tx.write_at("a", 0, "x")).unwrap();
    s.ok("chmod 700 in/b; pvmem import S in; pvmem export S out");
    assert!(s.stored() == s.read_tree("in"));
    assert_eq!(listing(s, "out"), listing(s, "in"));
}

fn a_private_top_stays_private_in_a_directory_that_is_there(s: &Sandbox) {
    let modes = s.ok("umask 022; mkdir -m 700 in; echo >in/f; pvmem import S in; mkdir empty used
                      touch used/other; pvmem export S empty; pvmem export S used
                      stat -c %a empty empty/f used used/f | xargs");
    assert_eq!(modes, "700 644 755 600\n");
}

fn damage_to_the_records_costs_no_file(s: &Sandbox) {
    s.ok("mkdir in; echo 1 >in/f; ln -s the-target-of-a-link in/l; pvmem import S in; pvmem compact S");
    s.damage(b"the-target-of-a-link");
    s.refuses("pvmem export S out", "cannot export modes, times, links and directories");
    assert_eq!(s.read_tree("out"), contents([("f", "1\n")]));
}
