// pvmem.hpp. The driver has filled the table "from rust", and reads "from c++" afterwards.

#include <pvmem.hpp>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

#define CHECK(holds) ((holds) ? (void)0 : fail(__LINE__, #holds))

[[noreturn]] static void fail(int line, const char *what) {
    std::fprintf(stderr, "wrapper.cpp:%d: %s\n", line, what);
    std::_Exit(EXIT_FAILURE);
}

template <class Work> static int code_of(Work work) {
    try {
        work();
    } catch (const pvm::error &error) {
        CHECK(*error.what());
        return error.code();
    }
    return 0;
}

struct node {
    char tag;
    int32_t value;
    pvm::ref<node> next;
};

static void references_link_objects_and_an_exception_undoes_all(const pvm::store &store) {
    auto head = store.write([](pvm::transaction &tx) {
        auto root = tx.root<node>("list", 1);
        tx.edit(root, &node::next) = tx.make<node>('b', 2, pvm::ref<node>{});
        tx.edit(root).value = 1;
        tx.put("note", "one");
        tx.append(std::string("note"), " two");
        return root;
    });
    try {
        store.write([&](auto &tx) {
            tx.free(tx.load(head).next);
            CHECK(tx.remove("note") && !tx.remove("note"));
            throw 7;
        });
        CHECK(!"it threw");
    } catch (int) {
    }
    store.read([&](const pvm::reader &tx) {
        CHECK(tx.find_root<node>("list", 1) == head && !tx.find_root<node>("other", 1));
        CHECK(tx.load(head, &node::value) == 1 && tx.load(tx.load(head).next).tag == 'b');
        CHECK(tx.get("note") == "one two" && !tx.get("other"));
        CHECK(code_of([&] { tx.load(pvm::ref<node>{}); }) == PVMEM_EBADREF);
        CHECK(code_of([&] { tx.find_root<node>("list", 2); }) == PVMEM_ETYPE);
        CHECK(code_of([&] { tx.get(std::string("note\0d", 6)); }) == PVMEM_EINVAL);
    });
}

static void an_exception_undoes_only_its_nested_transaction(const pvm::store &store) {
    const pvm::table<int8_t, int8_t> small("small");
    store.write([&](pvm::transaction &tx) {
        auto kept =
            tx.atomic([](auto &tx) { return tx.template make<node>('k', 1, pvm::ref<node>{}); });
        small.put(tx, 1, 1);
        auto fails = [&](pvm::transaction &tx) {
            tx.atomic([&](pvm::transaction &tx) { tx.edit(kept).value = 2; });
            pvm::check(pvmem_table_rename(tx.handle(), "small", "moved"));
            CHECK(small.size(tx) == 0 && pvmem_atomic_end(tx.handle(), 0) == PVMEM_EINVAL);
            small.put(tx, 2, 2);
            tx.load(pvm::ref<node>{});
        };
        CHECK(code_of([&] { tx.atomic(fails); }) == PVMEM_EBADREF);
        CHECK(tx.load(kept).value == 1 && !small.get(tx, 2));
        tx.atomic([&](pvm::transaction &tx) { small.put(tx, 3, 3); });
    });
    pvm::snapshot now(store);
    CHECK(small.size(now) == 2 && small.get(now, 3) == 3);
}

template <class Pairs> static std::string keys(Pairs pairs) {
    std::string all;
    for (auto [key, value] : pairs)
        all += std::to_string(key) + (value.value == key ? " " : "? ");
    return all;
}

static void tables_keep_their_order_and_snapshots_their_moment(const pvm::store &store) {
    const pvm::table<int16_t, node> nodes("nodes");
    store.write([&](auto &tx) {
        for (int16_t key : {256, -1, 32767, 0, -32768, 1})
            nodes.put(tx, key, {'n', key, {}});
    });
    pvm::snapshot before(store);
    store.write([&](auto &tx) {
        for (auto [key, value] : nodes.range(tx, -1, 256))
            CHECK(nodes.remove(tx, key) && !nodes.remove(tx, value.value));
        CHECK(keys(nodes.all(tx)) == "-32768 256 32767 " && !nodes.get(tx, 0));
        const pvm::table<uint16_t, node> wrong("nodes");
        CHECK(code_of([&] { wrong.get(tx, 256); }) == PVMEM_ETYPE);
        CHECK(nodes.drop(tx) && keys(nodes.all(tx)).empty());
    });
    CHECK(keys(nodes.all(before)) == "-32768 -1 0 1 256 32767 " && nodes.size(before) == 6);
    CHECK(keys(nodes.from(before, 1).reversed()) == "32767 256 1 ");
    CHECK(nodes.get(before, -1)->value == -1);
}

static void tables_are_shared_with_rust(const pvm::store &store) {
    const pvm::table<pvm::text, int64_t> theirs("from rust");
    const pvm::table<int64_t, std::string_view> ours("from c++");
    store.write([&](auto &tx) {
        for (auto [name, number] : theirs.prefix(tx, "p"))
            ours.put(tx, number, name);
    });
}

static void a_lambda_runs_again_after_a_conflict(const pvm::store &store) {
    struct page {
        int count, rest[1023];
    };
    auto make = [](auto &tx) { return tx.template make<page>(); };
    pvm::ref<page> one = store.write(make), other = store.write(make);
    std::atomic<int> attempts{0};
    auto cross = [&](pvm::ref<page> from, pvm::ref<page> to) {
        store.write([&](auto &tx) {
            tx.edit(from, &page::count)++;
            for (attempts++; attempts < 2;)
                std::this_thread::yield();
            tx.atomic([&](auto &tx) { tx.edit(to, &page::count)++; });
        });
    };
    std::thread thread(cross, other, one);
    cross(one, other);
    thread.join();
    pvm::snapshot now(store);
    CHECK(attempts > 2 && now.load(one).count == 2 && now.load(other).count == 2);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    std::optional<pvm::snapshot> last;
    {
        pvm::store store(argv[1]);
        references_link_objects_and_an_exception_undoes_all(store);
        an_exception_undoes_only_its_nested_transaction(store);
        tables_keep_their_order_and_snapshots_their_moment(store);
        tables_are_shared_with_rust(store);
        a_lambda_runs_again_after_a_conflict(store);
        last.emplace(store);
    }
    CHECK(last->get("note") && code_of([&] { pvm::store{argv[1]}; }) == PVMEM_EINUSE);
    last.reset();
    pvm::store store(argv[1]);
    pvm::check(pvmem_check(store.handle(), nullptr, nullptr));
    store.close();
    CHECK(code_of([&] { store.write([](auto &) {}); }) == PVMEM_EHANDLE);
}
