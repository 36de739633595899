// What an operator's benchmark sees of the harness: it adds candidates, and the session checks and times them.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace bench {

/// A tensor's elements in the logical order N, C, spatial..., whatever layout a candidate keeps them in.
using values = std::vector<float>;

/// Uniform in [low, high), and the same for the same seed.
values random_values(std::ptrdiff_t count, unsigned seed, float low = -1.F, float high = 1.F);

struct label {
  std::string pass;     ///< Each pass gets a table of its own.
  std::string library;  ///< "kiln", "onednn", or "kiln_<case>" for kiln set up in another way.
  std::string layout;   ///< "channels_first", "channels_last", "blocked"...
};

/// How far a candidate's results may lie from those of the first in its pass.
struct tolerance {
  float relative = 1e-4F;  ///< Of the largest result. kiln promises 2e-5, and the rest is room for the peer's error.
  float absolute = 0;
};

/// One way to compute a pass. The functions own what they work on, since they are called after `add` returns.
struct candidate {
  std::function<void()> run;
  std::function<std::vector<values>()> results;  ///< The outputs of `run`, in an order that all candidates share.
  std::string detail = {};                       ///< The implementation that the library chose.
  tolerance allowed = {};
  bool may_err = false;       ///< Whether a wrong answer is only noted in the detail. The time counts all the same.
  std::string computes = {};  ///< Names what it adds to its pass. Only candidates that add the same are compared.
};

/// The least that a pass must do.
struct work {
  double flops = 0;
  std::size_t bytes_read = 0;
  std::size_t bytes_written = 0;
};

struct settings {
  std::vector<std::string> passes;  ///< Empty for all.
  std::vector<std::string> only;    ///< Each is `library` or `library/layout`. Empty for all.
  int repetitions = 7;              ///< The driver reports the best.
  int least_repetitions = 3;        ///< What a call gets that is too long for more to fit in their time.
  double seconds = 0.02;            ///< The length of one repetition.
};

class session {
 public:
  explicit session(settings chosen);

  /// Whether the command line selects this candidate. Ask before preparing one.
  [[nodiscard]] bool wants(const label& name) const;

  /// Runs the candidate once, throws unless it agrees with the first of its pass, and registers it for timing.
  void add(const label& name, const candidate& entry);

  /// Times the FMA peak and the memory traffic that bound `pass`.
  void add_limit(const std::string& pass, const work& least);

  /// Times a `memcpy` of `bytes`, so that the table gives `pass` in copies of the tensor.
  /// Name a `layout` that pads the tensor to give that layout a copy of its own.
  void add_copy(const std::string& pass, std::size_t bytes, const std::string& layout = "memcpy");

  /// Records a fact for the table's heading, such as a version.
  void describe(const std::string& key, const std::string& value);

 private:
  struct reference {
    label name;
    std::string computes;
    std::vector<values> results;
  };

  void check(const label& name, const candidate& entry);
  void time(const label& name, const std::function<void()>& run, const std::string& detail, double share = 1) const;
  [[nodiscard]] bool wants_pass(const std::string& pass) const;

  settings settings_;
  std::vector<reference> references_;
  std::vector<std::string> described_;
};

/// Adds every candidate of the program's layer. Each operator's kiln.cpp, or each of its passes, defines it.
void add_layer(session& target);

/// Adds the cases of a study, after the layer's own candidates.
void add_study(session& target);

}  // namespace bench
