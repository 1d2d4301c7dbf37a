//! What safe Rust must not be able to say. Each case is two doctests from one template: the first
//! compiles and runs, so the second can fail only for the words that differ.

macro_rules! twins {
    ($($name:ident: $before:literal [$good:literal | $bad:literal] $after:literal;)*) => {$(
        #[doc = twins!(@test "", $before, $good, $after)]
        #[doc = twins!(@test "compile_fail", $before, $bad, $after)]
        mod $name {}
    )*};
    (@test $mode:literal, $($code:literal),*) => {
        concat!(
            "```", $mode, "\n",
            "use pvmem::{Persist, Ref, TxOptions, collections::*, field};\n",
            "let store = pvmem::Store::in_memory()?;\n",
            "let r = store.write(|tx| tx.create(7u64))?;\n",
            $($code,)*
            "\nOk::<(), pvmem::Error>(())\n```\n",
        )
    };
}

twins! {
    no_pointer: "#[derive(Clone, Copy, Persist)] #[repr(C)] struct S(" ["Ref<u8>" | "*const u8"] ");";
    no_reference: "store.write(|tx| tx.create(" ["7u8" | "&7u8"] "))?;";
    no_usize: "#[derive(Clone, Copy, Persist)] #[repr(C)] struct S([" ["u64" | "usize"] "; 2]);";
    no_pointer_through_a_parameter:
        "#[derive(Clone, Copy, Persist)] #[repr(C)] struct S<T>(T); store.write(|tx| tx.create(S("
        ["7u8" | "\"seven\""] ")))?;";
    no_heap_value: "store.write(|tx| Vec::new(tx)?.push(tx, " ["7u8" | "Box::new(7u8)"] "))?;";

    no_borrow_of_a_variant_with_parentheses:
        "#[derive(Clone, Copy, Persist)] #[repr(u8)] enum E { A, B" ["" | "()"] " }
        fn fixed<T: pvmem::Fixed>() {} fixed::<E>();";
    no_borrow_of_padding:
        "#[derive(Clone, Copy, Persist)] #[repr(C)] struct S(u32, " ["u32" | "u8"] ");
        fn fixed<T: pvmem::Fixed>() {} fixed::<S>();";
    no_borrow_of_padding_in_an_instance:
        "#[derive(Clone, Copy, Persist)] #[repr(C)] struct S<T>(T, u32);
        store.write(|tx| { let s = tx.create([S(" ["1u32" | "1u8"] ", 2)])?; tx.read(s).map(drop) })?;";
    no_borrow_of_padding_in_an_enum:
        "#[derive(Clone, Copy, Persist)] #[repr(u8" ["" | ", align(2)"] ")] enum E { A }
        fn fixed<T: pvmem::Fixed>() {} fixed::<E>();";
    no_call_beside_a_guard:
        "store.write(|tx| { let o = tx.create(Some(1u8))?; let _g = " ["*" | ""] "tx.write(o)?; tx.destroy(o) })?;";
    no_alignment_above_16:
        "#[derive(Clone, Copy, Persist)] #[repr(C, align(" ["16" | "32"] "))] struct S([u8; 32]);";

    no_borrow_out_of_a_closure: "store.read(|tx| tx.read(r)" [".copied()" | ""] ")?;";
    no_borrow_smuggled_from_a_closure:
        "let mut kept = None; store.write(|tx| Ok(kept = Some(" ["*" | ""] "tx.read(r)?)))?;";
    no_borrow_past_commit:
        "let tx = store.begin(TxOptions::new())?; let n = " ["*" | ""]
        "tx.read(r)?; tx.commit()?; assert_eq!(n.count_ones(), 3);";
    no_borrow_across_a_write:
        "store.write(|tx| { let n = " ["*" | ""] "tx.read(r)?; *tx.write(r)? += n; Ok(()) })?;";
    no_iterator_across_a_write:
        "store.write(|tx| { let m = BTreeMap::<u8, u8>::new(tx)?; let mut i = m.iter(tx)?"
        [".count()..9" | ""] "; m.clear(tx)?; Ok(i.next().is_some()) })?;";

    no_write_in_a_read: "store." ["write" | "read"] "(|tx| Ok(*tx.write(r)? = 1))?;";
    no_write_through_a_read: "store.write(|tx| Ok(*tx." ["write" | "read"] "(r)? = 1))?;";
    no_push_in_a_read:
        "let v = store.write(Vec::new)?; store." ["write" | "read"] "(|tx| v.push(tx, 1u8))?;";
    no_access_without_a_transaction: "let n: u64 = " ["store.read(|tx| tx.read(r).copied())?" | "*r"] ";";

    no_field_of_another_struct:
        "#[derive(Clone, Copy, Persist)] #[repr(C)] struct S(u64); field!(" ["Ref::<S>::NULL" | "r"] ", S.0);";
    no_handle_dropped_without_a_warning:
        "#[deny(unused_must_use)] fn f(tx: &mut pvmem::Tx, v: Vec<String>) -> pvmem::Result<()> { "
        ["_ = " | ""] "v.remove(tx, 0)?; Ok(()) }";
    no_option_dropped_if_the_program_asks:
        "#[deny(unused_results)] fn f(tx: &mut pvmem::Tx, v: Vec<String>) -> pvmem::Result<()> { "
        ["_ = " | ""] "v.pop(tx)?; Ok(()) }";
    no_copied_handles:
        "store.write(|tx| { let s = " ["1u8" | "String::new(tx)?"] "; Vec::new(tx)?.resize(tx, 2, s) })?;";
}
