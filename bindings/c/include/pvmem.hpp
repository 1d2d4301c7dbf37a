// SPDX-License-Identifier: MIT OR Apache-2.0

// pVM for C++17: a header over libpvmem, whose rules in pvmem.h all apply. A failure throws
// pvm::error. A reference or a std::string_view into the store dies as the C pointer would: with
// its transaction, or at a later change of the same bytes or, for a table's, of any table.

#ifndef PVMEM_HPP
#define PVMEM_HPP

#include <cstring>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "pvmem.h"

namespace pvm {

// code() is a PVMEM_E* code.
class error : public std::runtime_error {
  public:
    error(int code, const std::string &message) : std::runtime_error(message), code_(code) {
    }
    int code() const noexcept {
        return code_;
    }

  private:
    int code_;
};

// Throws if a C call has failed.
inline void check(int result) {
    if (result != 0)
        throw error(result, pvmem_errmsg());
}

// The same, but PVMEM_ENOTFOUND is false.
inline bool found(int result) {
    check(result == PVMEM_ENOTFOUND ? 0 : result);
    return result == 0;
}

// An unnamed object that holds a T. It is a pvmem_ref, and can be stored in other objects.
template <class T> struct ref {
    pvmem_ref bits = 0;

    explicit operator bool() const {
        return bits != 0;
    }
    bool operator==(ref other) const {
        return bits == other.bits;
    }
    bool operator!=(ref other) const {
        return bits != other.bits;
    }
};

// As a table's key or value, Rust's `str`. It must be UTF-8. A std::string_view is any bytes.
struct text : std::string_view {
    using std::string_view::string_view;
    text(std::string_view view) : std::string_view(view) {
    }
    text(const std::string &string) : std::string_view(string) {
    }
};

namespace detail {

// A name, with no copy.
struct name {
    const char *chars;
    name(const char *string) : chars(string) {
    }
    name(const std::string &string) : chars(string.c_str()) {
        if (string.find('\0') != std::string::npos)
            throw error(PVMEM_EINVAL, "a name cannot hold a NUL");
    }
};

template <class T> constexpr bool is_view = std::is_base_of_v<std::string_view, T>;
template <class T> constexpr bool is_view<std::optional<T>> = is_view<T>;

template <class T> constexpr size_t size_of() {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !is_view<T>,
                  "a stored type must be plain bytes, with a pvm::ref in place of each pointer");
    static_assert(alignof(T) <= 16, "objects are aligned to 16");
    return sizeof(T);
}

template <class T, class F> size_t offset_of(F T::*field) {
    alignas(T) static char bytes[size_of<T>()];
    return reinterpret_cast<char *>(&(reinterpret_cast<T *>(bytes)->*field)) - bytes;
}

// A key or a value as docs/change/format.md encodes it, so that Rust and the command can read it.
template <class T, bool is_key, bool = is_view<T>> struct encoded {
    static_assert(!is_key || (std::is_integral_v<T> && !std::is_same_v<T, bool>),
                  "a key is an integer, a std::string_view or a pvm::text");
    char bytes[size_of<T>()];

    encoded(const T &value) {
        std::memcpy(bytes, &value, sizeof(T));
        if constexpr (is_key) {
            for (size_t i = 0; i < sizeof(T); i++)
                bytes[i] = static_cast<char>(value >> 8 * (sizeof(T) - 1 - i));
            bytes[0] ^= std::is_signed_v<T> ? '\x80' : '\0';
        }
    }
    const char *data() const {
        return bytes;
    }
    size_t size() const {
        return sizeof(T);
    }

    static T decode(const void *data, size_t len) {
        if (len != sizeof(T))
            throw error(PVMEM_ETYPE, std::to_string(len) + " bytes are not a " + type());
        T value{};
        if constexpr (is_key) {
            auto *from = static_cast<const unsigned char *>(data);
            std::make_unsigned_t<T> bits = from[0] ^ (std::is_signed_v<T> ? 0x80 : 0);
            for (size_t i = 1; i < len; i++)
                bits = static_cast<decltype(bits)>(bits << 8 | from[i]);
            value = static_cast<T>(bits);
        } else {
            std::memcpy(&value, data, len);
        }
        return value;
    }
    static std::string type() {
        if (std::is_same_v<T, bool>)
            return "bool";
        if (!std::is_arithmetic_v<T>)
            return "struct of " + std::to_string(sizeof(T)) + " bytes";
        const char *kind = std::is_floating_point_v<T> ? "f" : std::is_signed_v<T> ? "i" : "u";
        return kind + std::to_string(8 * sizeof(T));
    }
};

template <class T, bool is_key> struct encoded<T, is_key, true> : std::string_view {
    encoded(T value) : std::string_view(value) {
    }
    static T decode(const void *data, size_t len) {
        return T(static_cast<const char *>(data), len);
    }
    static std::string type() {
        return std::is_same_v<T, text> ? "str" : "bytes";
    }
};

} // namespace detail

// What a snapshot and a transaction can both do. It belongs to the thread that began it.
class reader {
  public:
    reader(const reader &) = delete;
    reader &operator=(const reader &) = delete;

    // For any call of pvmem.h, as in pvm::check(pvmem_rename(tx.handle(), "a", "b")).
    pvmem_tx *handle() const {
        table_types_.clear();
        return tx_;
    }

    // A named object's bytes.
    std::optional<std::string_view> get(detail::name name) const {
        const void *data;
        size_t len;
        if (!found(pvmem_get(tx_, name.chars, &data, &len)))
            return std::nullopt;
        return std::string_view(static_cast<const char *>(data), len);
    }

    template <class T> const T &load(ref<T> object) const {
        return *static_cast<const T *>(load(object.bits, 0, detail::size_of<T>()));
    }
    template <class T, class F> const F &load(ref<T> object, F T::*field) const {
        return *static_cast<const F *>(load(object.bits, detail::offset_of(field), sizeof(F)));
    }

    // Null if there is none. `type` is any number that stands for the layout of T.
    template <class T> ref<T> find_root(detail::name name, uint64_t type) const {
        ref<T> root;
        found(pvmem_get_root(tx_, name.chars, type, &root.bits));
        return root;
    }

  protected:
    reader(pvmem *store, unsigned flags) {
        check(pvmem_begin(store, flags, &tx_));
    }
    ~reader() {
        pvmem_abort(tx_);
    }
    pvmem_tx *tx_;

  private:
    friend class store;
    template <class K, class V> friend class table;

    const void *load(pvmem_ref object, size_t off, size_t len) const {
        const void *data;
        check(pvmem_load(tx_, object, off, len, &data));
        return data;
    }

    // Those that the library has been told.
    mutable std::map<std::string, const void *> table_types_;
};

// What store::write() passes to its function.
class transaction : public reader {
  public:
    void put(detail::name name, std::string_view bytes) {
        check(pvmem_put(tx_, name.chars, bytes.data(), bytes.size()));
    }
    void append(detail::name name, std::string_view bytes) {
        check(pvmem_append(tx_, name.chars, bytes.data(), bytes.size()));
    }
    // Says whether the named object was there.
    bool remove(detail::name name) {
        return found(pvmem_delete(tx_, name.chars));
    }

    // Allocates T{parts...}.
    template <class T, class... Parts> ref<T> make(Parts &&...parts) {
        ref<T> object;
        void *zeroed;
        check(pvmem_alloc(tx_, detail::size_of<T>(), &object.bits, &zeroed));
        ::new (zeroed) T{std::forward<Parts>(parts)...};
        return object;
    }
    template <class T> T &edit(ref<T> object) {
        return *static_cast<T *>(edit(object.bits, 0, detail::size_of<T>()));
    }
    template <class T, class F> F &edit(ref<T> object, F T::*field) {
        return *static_cast<F *>(edit(object.bits, detail::offset_of(field), sizeof(F)));
    }
    template <class T> void free(ref<T> object) {
        check(pvmem_free(tx_, object.bits));
    }

    // As find_root(), but makes a T{} if there is none.
    template <class T> ref<T> root(detail::name name, uint64_t type) {
        ref<T> object = find_root<T>(name, type);
        if (!object)
            check(pvmem_set_root(tx_, name.chars, type, (object = make<T>()).bits));
        return object;
    }

    // Runs body(transaction &) as a nested transaction, and returns what it returned. An exception
    // undoes its changes, and whoever catches that can go on, unless it is a conflict. Earlier
    // references from edit() die here, and after an exception so do all others into the store.
    template <class Body> auto atomic(Body &&body) {
        nested level(*this);
        if constexpr (std::is_void_v<std::invoke_result_t<Body &, transaction &>>) {
            body(*this);
            level.keep();
        } else {
            auto value = body(*this);
            level.keep();
            return value;
        }
    }

  private:
    // It is undone unless it is kept.
    class nested {
      public:
        explicit nested(transaction &tx) : tx_(tx) {
            check(pvmem_atomic_enter(tx.tx_, nullptr, &level_));
        }
        nested(const nested &) = delete;
        ~nested() {
            // The types that the library was told follow a rename that is undone.
            if (level_ != 0)
                pvmem_atomic_leave(tx_.handle(), level_, 1);
        }
        void keep() {
            check(pvmem_atomic_leave(tx_.tx_, std::exchange(level_, 0), 0));
        }

      private:
        transaction &tx_;
        uint64_t level_;
    };

    friend class store;
    transaction(pvmem *store, unsigned flags) : reader(store, flags) {
    }

    void *edit(pvmem_ref object, size_t off, size_t len) {
        void *data;
        check(pvmem_edit(tx_, object, off, len, &data));
        return data;
    }
};

// An open store, for any thread. Its copies and snapshots share it, and the last one closes it.
class store {
  public:
    explicit store(const std::string &path, const pvmem_options &options = PVMEM_OPTIONS_INIT) {
        pvmem *opened;
        check(pvmem_open(detail::name(path).chars, &options, &opened));
        store_.reset(opened, pvmem_close);
    }

    // For any call of pvmem.h, as in pvm::check(pvmem_backup(store.handle(), "copy.pvm")).
    pvmem *handle() const {
        return store_.get();
    }

    // Closes it now, for all its copies. Unlike the destructor, this reports a failure.
    void close() {
        check(pvmem_close(handle()));
    }

    // Runs body(transaction &), commits, and returns what it returned. An exception aborts. After
    // a conflict it runs again, unless the flags have PVMEM_EXCLUSIVE, which wins them all.
    template <class Body> auto write(Body &&body, unsigned flags = 0) const {
        using result = std::decay_t<std::invoke_result_t<Body &, transaction &>>;
        static_assert(!detail::is_view<result>, "a view would outlive its transaction: copy it");
        for (;;) {
            transaction tx(handle(), flags);
            try {
                if constexpr (std::is_void_v<result>) {
                    body(tx);
                    if (commit(tx))
                        return;
                } else if (result value = body(tx); commit(tx)) {
                    return value;
                }
            } catch (const std::exception &) {
                if (!tx.tx_ || pvmem_run_end(std::exchange(tx.tx_, nullptr), 1) != 1)
                    throw;
            }
        }
    }

    // Runs body(const reader &) once, on a snapshot, and returns what it returned.
    template <class Body> auto read(Body &&body) const {
        return write([&](const reader &tx) { return body(tx); }, PVMEM_READ_ONLY);
    }

  private:
    // False after a conflict.
    static bool commit(transaction &tx) {
        int result = pvmem_run_end(std::exchange(tx.tx_, nullptr), 0);
        check(result == 1 ? 0 : result);
        return result == 0;
    }

    std::shared_ptr<pvmem> store_;
};

// The store as it was when this was made, until it is destroyed. It holds up no writer.
class snapshot : public reader {
  public:
    explicit snapshot(const store &of) : reader(of.handle(), PVMEM_READ_ONLY), store_(of) {
    }
    ~snapshot() {
        pvmem_abort(std::exchange(tx_, nullptr));
    }

  private:
    store store_;
};

// Some pairs of a table, in order. The table may be changed while they are walked.
template <class K, class V> class pairs {
    using move = int (*)(pvmem_cursor *, pvmem_pair *);

  public:
    // All iterators of one `pairs` share its position.
    class iterator {
      public:
        using iterator_category = std::input_iterator_tag;
        using value_type = std::pair<K, V>;
        using difference_type = std::ptrdiff_t;
        using pointer = const value_type *;
        using reference = const value_type &;

        reference operator*() const {
            return pair_;
        }
        pointer operator->() const {
            return &pair_;
        }
        iterator &operator++() {
            return go(step_);
        }
        iterator operator++(int) {
            iterator before = *this;
            go(step_);
            return before;
        }
        bool operator==(const iterator &other) const {
            return cursor_ == other.cursor_;
        }
        bool operator!=(const iterator &other) const {
            return cursor_ != other.cursor_;
        }

      private:
        friend pairs;
        iterator &go(move step) {
            pvmem_pair at;
            if (found(step(cursor_, &at)))
                pair_ = {detail::encoded<K, true>::decode(at.key, at.key_len),
                         detail::encoded<V, false>::decode(at.value, at.value_len)};
            else
                cursor_ = nullptr;
            return *this;
        }
        pvmem_cursor *cursor_ = nullptr;
        move step_ = nullptr;
        value_type pair_{};
    };

    iterator begin() const {
        iterator first;
        first.cursor_ = cursor_.get();
        first.step_ = is_reversed_ ? pvmem_cursor_prev : pvmem_cursor_next;
        return first.go(is_reversed_ ? pvmem_cursor_last : pvmem_cursor_first);
    }
    iterator end() const {
        return {};
    }
    pairs reversed() && {
        is_reversed_ = !is_reversed_;
        return std::move(*this);
    }

  private:
    template <class, class> friend class table;
    explicit pairs(pvmem_cursor *cursor) : cursor_(cursor, pvmem_cursor_close) {
    }
    std::unique_ptr<pvmem_cursor, int (*)(pvmem_cursor *)> cursor_;
    bool is_reversed_ = false;
};

// A name and two types. A key is an integer, a std::string_view or a pvm::text, and a value is one
// of those or any plain struct. The first put makes the table. Other types are then PVMEM_ETYPE.
template <class K, class V> class table {
    using key = detail::encoded<K, true>;
    using value = detail::encoded<V, false>;

  public:
    explicit table(const std::string &name) : name_(detail::name(name).chars) {
    }

    std::optional<V> get(const reader &tx, const K &wanted) const {
        key k(wanted);
        const void *data;
        size_t len;
        if (!found(pvmem_table_get(in(tx), name_.c_str(), k.data(), k.size(), &data, &len)))
            return std::nullopt;
        return value::decode(data, len);
    }
    uint64_t size(const reader &tx) const {
        uint64_t len;
        check(pvmem_table_len(in(tx), name_.c_str(), &len));
        return len;
    }

    pairs<K, V> all(const reader &tx) const {
        return open(tx, "", 0, nullptr, PVMEM_NO_END);
    }
    // The keys that are at least `first`, and less than `end`.
    pairs<K, V> from(const reader &tx, const K &first) const {
        key low(first);
        return open(tx, low.data(), low.size(), nullptr, PVMEM_NO_END);
    }
    pairs<K, V> range(const reader &tx, const K &first, const K &end) const {
        key low(first), high(end);
        return open(tx, low.data(), low.size(), high.data(), high.size());
    }
    pairs<K, V> prefix(const reader &tx, std::string_view start) const {
        static_assert(detail::is_view<K>, "only bytes and text have prefixes");
        pvmem_cursor *cursor;
        check(pvmem_cursor_open_prefix(in(tx), name_.c_str(), start.data(), start.size(), &cursor));
        return pairs<K, V>(cursor);
    }

    void put(transaction &tx, const K &to, const V &given) const {
        key k(to);
        value v(given);
        check(pvmem_table_put(in(tx), name_.c_str(), k.data(), k.size(), v.data(), v.size()));
    }
    // These say whether the key, or the table, was there.
    bool remove(transaction &tx, const K &unwanted) const {
        key k(unwanted);
        return found(pvmem_table_remove(in(tx), name_.c_str(), k.data(), k.size()));
    }
    bool drop(transaction &tx) const {
        return found(pvmem_table_drop(in(tx), name_.c_str()));
    }

  private:
    // Tells the library the types, once in a transaction.
    pvmem_tx *in(const reader &tx) const {
        static char these_types;
        if (const void *&told = tx.table_types_[name_]; told != &these_types) {
            check(pvmem_table_use_types(tx.tx_, name_.c_str(), key::type().c_str(),
                                        value::type().c_str()));
            told = &these_types;
        }
        return tx.tx_;
    }
    pairs<K, V> open(const reader &tx, const char *low, size_t low_len, const char *high,
                     size_t high_len) const {
        pvmem_cursor *cursor;
        check(
            pvmem_cursor_open_range(in(tx), name_.c_str(), low, low_len, high, high_len, &cursor));
        return pairs<K, V>(cursor);
    }

    std::string name_;
};

} // namespace pvm

#endif // PVMEM_HPP
