//! The photo store, and the programs in the manual.

use std::fs;
use std::path::PathBuf;

use crate::support::{BUILD, Medium, command, compile, run, shell, stdout, text, workspace};

#[test]
fn the_photo_store_keeps_photos_between_runs_and_adds_all_or_none() {
    let source = workspace().join("examples/photo_store.c");
    let program = compile("cc", &["-std=c99", "-O2"], &[source], "photo_store");
    for medium in Medium::BOTH {
        let dir = medium.directory();
        let image = |len: u32| (0..len).map(|i| (i % 251) as u8).collect::<Vec<_>>();
        for (name, len) in [("a.jpg", 100), ("b.jpg", 700_000), ("c.jpg", 9000)] {
            fs::write(dir.path().join(name), image(len)).unwrap();
        }
        let album = |args: &[&str]| {
            let mut command = medium.command(&program);
            command.current_dir(&dir).arg("album.pvm").args(args);
            command
        };

        run(&mut album(&["add", "a.jpg", "b.jpg"]));
        let refused = album(&["add", "c.jpg", "missing.jpg"]).output().unwrap();
        assert!(!refused.status.success() && text(&refused.stderr).contains("missing.jpg"));
        assert_eq!(stdout(&mut album(&["list"])), "700000\tb.jpg\n100\ta.jpg\n");

        run(&mut album(&["add", "c.jpg"]));
        assert!(run(&mut album(&["show", "b.jpg"])).stdout == image(700_000));
        run(&mut album(&["remove", "b.jpg", "c.jpg"]));
        assert_eq!(stdout(&mut album(&["list"])), "100\ta.jpg\n");

        let store = pvmem::Store::open(dir.path().join("album.pvm")).unwrap();
        assert!(store.check().unwrap().is_sound());
        assert_eq!(store.stat().unwrap().unnamed_objects, 2, "one photo and its image");
    }
}

/// The block of `language` with this `number`, from 1, in a page of `docs/store`.
fn block(page: &str, language: &str, number: usize) -> String {
    let page = fs::read_to_string(workspace().join("docs/store").join(page)).unwrap();
    let rest = page.split(&format!("```{language}\n")).nth(number).unwrap();
    rest.split("```").next().unwrap().to_owned()
}

/// Builds the program in the C guide's block with this `number`.
fn from_manual(number: usize, name: &str) -> PathBuf {
    let source = BUILD.join(format!("{name}.c"));
    fs::write(&source, block("c.md", "c", number)).unwrap();
    compile("cc", &["-std=c99"], &[source], name)
}

#[test]
fn the_manuals_counter_builds_as_shown_and_counts_its_runs() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("counter.c"), block("c.md", "c", 1)).unwrap();
    assert_eq!(stdout(shell(&block("c.md", "sh", 1)).current_dir(&dir)), "run 1\n");
    assert_eq!(stdout(command(from_manual(1, "counter")).current_dir(&dir)), "run 2\n");
}

#[test]
fn the_manuals_price_list_shows_its_fruit_in_order() {
    let dir = tempfile::tempdir().unwrap();
    let list = stdout(command(from_manual(2, "prices")).current_dir(&dir));
    assert_eq!(list, "fruit/apple costs 55\nfruit/pear costs 80\n");
}

#[test]
fn the_manuals_order_is_listed_by_its_number() {
    let (program, dir) = (from_manual(3, "orders"), tempfile::tempdir().unwrap());
    let script = r#""$1"; pvmem ls shop.pvm -t orders"#;
    assert_eq!(stdout(shell(script).arg(program).current_dir(&dir)), "256\n");
}

#[test]
fn the_manuals_working_copy_keeps_its_volume() {
    let program = from_manual(4, "radio");
    let dir = tempfile::tempdir().unwrap();
    let turn_up = || stdout(command(&program).current_dir(&dir));
    assert_eq!([turn_up(), turn_up()], ["volume 1\n", "volume 2\n"]);
}

#[test]
fn the_manuals_cpp_shop_counts_its_sales() {
    let source = BUILD.join("shop.cc");
    fs::write(&source, block("cpp.md", "cpp", 1)).unwrap();
    let program = compile("c++", &["-std=c++17"], &[source], "shop");
    let dir = tempfile::tempdir().unwrap();
    run(command(&program).current_dir(&dir));
    let second = stdout(command(&program).current_dir(&dir));
    assert_eq!(second, "sale 2\napple costs 55\npear costs 80\n");
}

#[test]
fn the_guide_to_the_ports_can_be_followed() {
    let dir = tempfile::tempdir().unwrap();
    let sh = |script: &str| stdout(shell(script).current_dir(&dir));

    fs::write(dir.path().join("app.cc"), block("ports.md", "cpp", 1)).unwrap();
    sh(&block("ports.md", "sh", 1));
    sh("grep -q pear data/db/*.log");

    sh(&block("ports.md", "sh", 2));
    assert_eq!(sh("pvmem get logs.pvm old/monday"), sh("seq 1000"));

    // Running this one needs the module.
    fs::write(dir.path().join("pool.c"), block("ports.md", "c", 1)).unwrap();
    sh("cc -Wall -Wextra -Werror -c pool.c $(pkg-config --cflags pvmem-pmemobj)");
}

#[test]
fn the_list_in_the_guide_for_libpmemobj_links_its_nodes() {
    let push = block("libpmemobj.md", "c", 2);
    let main = r#"
        int main(void) {
            pvmem *store;
            pvmem_tx *tx;
            pvmem_ref list;
            uint64_t one = 1, two = 2;
            const void *data;
            if (pvmem_open("list.pvm", NULL, &store) || pvmem_run(store, 0, push, &one) ||
                pvmem_run(store, 0, push, &two) || pvmem_begin(store, 0, &tx) ||
                pvmem_get_root(tx, "list", LIST_V1, &list) ||
                pvmem_load(tx, list, 0, sizeof(struct list), &data))
                return 1;
            while (!pvmem_load(tx, *(const pvmem_ref *)data, 0, sizeof(struct node), &data))
                printf("%d ", (int)((const struct node *)data)->value);
            return pvmem_commit(tx) || pvmem_close(store);
        }"#;
    let source = BUILD.join("list.c");
    fs::write(&source, format!("#include <pvmem.h>\n#include <stdio.h>\n{push}{main}\n")).unwrap();
    let program = compile("cc", &["-std=c99"], &[source], "list");
    let dir = tempfile::tempdir().unwrap();
    assert_eq!(stdout(command(&program).current_dir(&dir)), "2 1 ");
}

#[test]
fn the_word_count_counts_words_that_straddle_its_pieces() {
    let source = workspace().join("examples/word_count.cc");
    let program = compile("c++", &["-std=c++17", "-pthread"], &[source], "word_count");
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("books.pvm");
    let books = [
        ("books/long", "to be, or not to be; ".repeat(50_000)),
        ("books/short", "été 1be".into()),
        ("notes", "be".into()),
    ];
    let store = pvmem::Store::open(&path).unwrap();
    store.write(|tx| books.iter().try_for_each(|(name, text)| tx.put(name, text))).unwrap();
    let counts = stdout(command(&program).arg(&path).arg("books/"));
    assert_eq!(counts, "100001 be\n100000 to\n50000 not\n50000 or\n1 été\n");
}
