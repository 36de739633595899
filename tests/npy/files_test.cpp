// What load_npy accepts and refuses, and what save_npy leaves behind. numpy_test.py compares both with NumPy.
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <iterator>
#include <kiln/npy.hpp>
#include <support/buffer.hpp>
#include <support/catch.hpp>
#include <support/layouts.hpp>
#include <support/status.hpp>
#include <thread>

namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using kiln::errc, test::refused;
using Pair = kiln::spec<float, kiln::channels_first, 1, 2>;

struct folder {
  fs::path path;

  folder() {
    std::string name = (fs::temp_directory_path() / "kiln-npy-XXXXXX").string();
    REQUIRE(mkdtemp(name.data()) != nullptr);
    path = name;
  }
  ~folder() { fs::remove_all(path); }

  [[nodiscard]] fs::path holding(const std::string& contents) const {
    std::ofstream(path / "a.npy", std::ios::binary) << contents;
    return path / "a.npy";
  }
  [[nodiscard]] long entries() const { return std::distance(fs::directory_iterator(path), {}); }
};

std::string contents_of(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

/// A file of version 2, whose data is 1 and 2 as little-endian floats.
std::string file_with(const std::string& header) {
  std::string result = "\x93NUMPY\2\0"s;
  for (int i = 0; i < 4; ++i) result += static_cast<char>(header.size() >> 8 * i);
  return result + header + "\0\0\x80\x3f\0\0\0\x40"s;
}

std::string header_with(const std::string& descr, const std::string& shape) {
  return "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + ", }\n";
}

/// "ok" if the file loads as 1 and 2, and otherwise the cause.
std::string outcome(const std::string& contents) {
  const folder here;
  const test::buffer<Pair> to;
  const kiln::status s = kiln::load_npy(here.holding(contents), to.view());
  if (s.ok()) return to.read().data == std::vector<double>{1, 2} ? "ok" : "wrong values";
  const errc code = s.argument == "shape"s ? errc::size_mismatch : errc::bad_format;
  return to.untouched() && s.code == code ? s.argument : "touched, or another code";
}

template <class Saved, class Loaded>
std::string round_trip_fault(kiln::index_t batch) {
  const folder here;
  const auto x = test::random_values<typename Saved::element>(test::dims_of<Saved>(batch), 1, 100);
  const test::buffer<Loaded> to(batch);
  kiln::check(kiln::save_npy(here.path / "a.npy", test::buffer<Saved>(x).view()));
  kiln::check(kiln::load_npy(here.path / "a.npy", to.view()));
  return to.fault(x, 0);
}

}  // namespace

TEST_CASE("a file carries a tensor from any layout to any other") {
  using kiln::spec, kiln::dynamic;
  using Blocked = spec<kiln::bfloat16, kiln::ndc1hwc0, dynamic, 19, 2, 3, 5>;
  using Halo = spec<double, test::halo, dynamic, 19, 2, 3, 5>;
  using Bytes = spec<std::int8_t, test::scattered, 2, 5, 7>;
  using Empty = spec<float, kiln::channels_last, 1, 3, 0, 2>;
  CHECK(round_trip_fault<Blocked, Halo>(3).empty());
  CHECK(round_trip_fault<Blocked, Halo>(0).empty());
  CHECK(round_trip_fault<Blocked, Blocked>(1).empty());
  CHECK(round_trip_fault<Bytes, Bytes::with_layout<kiln::blocked<4>>>(2).empty());
  CHECK(round_trip_fault<Empty, Empty>(1).empty());
}

TEST_CASE("a header may be spelled in any way that Python would read") {
  CHECK(outcome(file_with(header_with("'<f4'", "(1, 2)"))) == "ok");
  CHECK(outcome(file_with(header_with("'<f4'", "(2,)"))) == "ok");
  CHECK(outcome(file_with(header_with("'<f4'", "(1L, 2L)"))) == "ok");
  CHECK(outcome(file_with("{\"shape\":(2,),\n\"fortran_order\":True,\"descr\":\"<f4\"}")) == "ok");
  CHECK(outcome(file_with(header_with("'<f4'", "(2,)")) + "a second array") == "ok");
}

TEST_CASE("a bad file is refused by name, and leaves the tensor untouched") {
  for (const char* shape : {"()", "(3,)", "(2, 1)", "(1, 1, 2)", "(1,1,1,1,1,1,2)", "(18446744073709551618,)"}) {
    CHECK(outcome(file_with(header_with("'<f4'", shape))) == "shape");
  }
  for (const char* shape : {"(2)", "(-2,)", "(1 2)", "(,)", "[2]", "(2,), 'shape': (2,)", "(2,), 'more': 1"}) {
    CHECK(outcome(file_with(header_with("'<f4'", shape))) == "header");
  }
  for (const char* descr : {"'<i4'", "'|u1'", "'<c8'", "'<f16'", "''"}) {
    CHECK(outcome(file_with(header_with(descr, "(2,)"))) == "dtype");
  }
  CHECK(outcome(file_with(header_with("'|O'", "(2,)"))) == "object dtype");
  CHECK(outcome(file_with(header_with("[('x', '<f4')]", "(2,)"))) == "structured dtype");
  CHECK(outcome(file_with("{'descr': '<f4', 'shape': (2,)}")) == "header");
  CHECK(outcome(file_with("")) == "header");
  CHECK(outcome("PK\3\4 an archive") == "magic");

  std::string header = header_with("'<f4'", "(2,)");
  const std::string good = file_with(header);
  CHECK(outcome(std::string(good).replace(6, 1, "\4")) == "version");
  for (std::size_t length = 0; length < good.size(); ++length) {
    CHECK(outcome(good.substr(0, length)) == (length < good.size() - 8 ? "truncated header" : "truncated data"));
  }
  header.resize(65536, ' ');
  CHECK(outcome(file_with(header)) == "ok");
  CHECK(outcome(file_with(header + ' ')) == "oversized header");
}

TEST_CASE("an error names the file, what is wrong with it, and what to do") {
  const folder here;
  const auto what = [&](const fs::path& path, auto to) -> std::string {
    try {
      kiln::check(kiln::load_npy(path, to));
    } catch (const kiln::error& e) {
      std::string text = e.what();
      return text.erase(text.find(here.path.string()), here.path.string().size());
    }
    return "loaded";
  };
  const kiln::tensor<Pair> pair;
  CHECK(what(here.path / "no/a.npy", pair) == R"(kiln: path: "/no/a.npy" cannot be opened: No such file or directory)");
  CHECK(what(here.holding("PK\3\4"), pair) ==
        R"(kiln: magic: "/a.npy" is a zip archive, such as an .npz or a PyTorch checkpoint. )"
        "Save each array of it with numpy.save");
  CHECK(what(here.holding(file_with(header_with("'<i8'", "(2,)"))), pair) ==
        R"(kiln: dtype: "/a.npy" holds int64, but the tensor loads from float32. )"
        "Save it as array.astype('float32')");
  CHECK(what(here.holding(file_with(header_with("'<f4'", "(4, 5, 3)"))),
             kiln::tensor<kiln::spec<float, kiln::channels_last, 1, 3, 4, 5>>()) ==
        R"(kiln: shape: "/a.npy" has the shape (4, 5, 3), but the tensor's is (1, 3, 4, 5). )"
        "Its channels are last. Save it as numpy.moveaxis(array, -1, -3)");

  // A plain status, as a header of format 1 returns, still has the system's reason.
  kiln::tensor<Pair> to;
  const kiln::status plain = kiln::load_npy(here.path / "no", to);
  CHECK(kiln::error(plain).what() == "kiln: path: the file cannot be read or written: No such file or directory"s);
}

TEST_CASE("a finite value that the tensor cannot hold is refused") {
  const folder here;
  const auto loads = [&]<class T>(double value, T /*element*/) {
    kiln::tensor<Pair::with_element<double>> from;
    from[0] = 1;
    from[1] = value;
    kiln::check(kiln::save_npy(here.path / "a.npy", from));
    const test::buffer<Pair::with_element<T>> to;
    const kiln::status s = kiln::load_npy(here.path / "a.npy", to.view());
    CHECK((s.ok() || (refused(s, errc::invalid_argument, "overflow") && to.untouched())));
    return s.ok();
  };
  CHECK(loads(65519.9, kiln::float16{}));
  CHECK(!loads(65520, kiln::float16{}));
  CHECK(!loads(-70000, kiln::float16{}));
  CHECK(loads(3.39e38, kiln::bfloat16{}));
  CHECK(!loads(3.4e38, kiln::bfloat16{}));
  CHECK(loads(3.4e38, float{}));
  CHECK(!loads(3.5e38, float{}));
  CHECK(loads(HUGE_VAL, kiln::float16{}));
  CHECK(loads(std::nan(""), float{}));
}

TEST_CASE("a bad path or view is refused") {
  const folder here;
  kiln::tensor<Pair> t;
  std::vector<float> three(3);
  for (const fs::path& path : {here.path / "no" / "a.npy", here.path, fs::path(), here.path / "a\0b"s}) {
    CHECK(refused(kiln::save_npy(path, t), errc::io_error, "path"));
    CHECK(refused(kiln::load_npy(path, t), errc::io_error, "path"));
  }
  CHECK(refused(kiln::save_npy(here.path / "a.npy", kiln::view<Pair>(three)), errc::size_mismatch, "from"));
  CHECK(refused(kiln::load_npy(here.path / "a.npy", kiln::view<Pair>(nullptr)), errc::null_pointer, "to"));
  CHECK(here.entries() == 0);
}

TEST_CASE("a failed save leaves the older file whole, and nothing else") {
  const folder here;
  const fs::path path = here.holding("older");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{130, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const kiln::status at_close = kiln::save_npy(path, kiln::tensor<Pair>());
  const kiln::status midway = kiln::save_npy(path, kiln::tensor<kiln::spec<float, kiln::channels_first, 99, 999>>());
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  CHECK(refused(at_close, errc::io_error, "path"));
  CHECK(refused(midway, errc::io_error, "path"));
  CHECK(contents_of(path) == "older");
  CHECK(here.entries() == 1);
}

TEST_CASE("a save keeps links, permissions and pipes") {
  const folder here;
  const fs::path path = here.holding("older");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("a.npy", here.path / "link");
  REQUIRE(kiln::save_npy(here.path / "link", kiln::tensor<Pair>()).ok());
  CHECK(fs::is_symlink(here.path / "link"));
  CHECK(fs::file_size(path) == 128 + 8);
  CHECK(fs::status(path).permissions() == (fs::perms::owner_read | fs::perms::owner_write));

  if (chown(path.c_str(), 1234, 5678) == 0) {  // Only root may.
    REQUIRE(kiln::save_npy(path, kiln::tensor<Pair>()).ok());
    struct stat saved {};
    stat(path.c_str(), &saved);
    CHECK((saved.st_uid == 1234 && saved.st_gid == 5678));
  }

  REQUIRE(mkfifo((here.path / "pipe").c_str(), 0600) == 0);
  std::string piped;
  std::thread reader([&] { piped = contents_of(here.path / "pipe"); });
  const kiln::status s = kiln::save_npy(here.path / "pipe", kiln::tensor<Pair>());
  reader.join();
  CHECK(s.ok());
  CHECK(piped == contents_of(path));
}
