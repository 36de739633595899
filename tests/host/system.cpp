// What kiln asks of the operating system: files of any name, and threads. run.sh runs it on Windows too.
#include <atomic>
#include <filesystem>
#include <kiln/npy.hpp>
#include <kiln/thread_pool.hpp>

int main() {
  const std::filesystem::path folder = u8"Jos\u00e9 \u7aaf";
  std::filesystem::create_directory(folder);
  kiln::tensor<kiln::spec<float, kiln::channels_first, 1, 1>> saved, loaded;
  for (const float value : {1.F, 0x1.141414p+3F}) {  // The second replaces the first, and its bytes hold a line feed.
    saved[0] = value;
    kiln::check(kiln::save_npy(folder / "w.npy", saved));
  }
  kiln::check(kiln::load_npy(folder / "w.npy", loaded));
  const bool named = kiln::load_npy(folder / "none.npy", loaded).text.find("Jos\xc3\xa9") != std::string::npos;
  const bool alone = std::filesystem::remove_all(folder) == 2;

  std::atomic<kiln::index_t> total = 0;
  kiln::thread_pool(3).run(100, [&](kiln::index_t task, int /*thread*/) { total += task; });
  return loaded[0] == saved[0] && named && alone && total == 4950 ? 0 : 1;
}
