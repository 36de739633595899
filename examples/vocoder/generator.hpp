// HiFi-GAN's generator, as Piper's voices have it, on streams of kiln.
//
// A `Layer` is a struct from kiln's exporter, channels-last, whose input is one chunk. A stream gives its results late
// by its latency, so each residual is delayed to match.
//
// A stage's chunk may be a fraction of what the stage before it gives. Early stages have large weights, which repay
// their trip from memory only over a long chunk. Late ones have many samples, which must stay in the cache.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <kiln/deconv.hpp>
#include <span>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "signal.hpp"

namespace vocoder {

inline constexpr float inner_slope = 0.1F;
inline constexpr float final_slope = 0.01F;

/// One layer's stream, with its packed weights.
template <class Layer, bool Accumulate = false>
class convolution {
  static constexpr kiln::deconv_config config = [] {
    kiln::deconv_config result = Layer::config;
    result.accumulate = Accumulate;
    return result;
  }();
  using stream = kiln::deconv_stream<typename Layer::src, config>;

  stream stream_;
  kiln::tensor<typename stream::packed> weights_;
  kiln::tensor<typename stream::bias> bias_;

 public:
  using src = typename stream::src;
  using dst = typename stream::dst;
  static constexpr index_t latency = stream::latency;
  static constexpr index_t stride = config.stride[0];
  static constexpr std::size_t scratch_bytes = kiln::scratch_bytes<stream, kiln::pass::forward_packed>();

  explicit convolution(const std::filesystem::path& folder) {
    Layer layer;
    kiln::check(layer.load(folder));
    kiln::check(stream::pack(layer.weights, weights_));
    if constexpr (requires { layer.bias; }) bias_ = layer.bias;
  }

  void push(const_chunk_of<src> x, chunk_of<dst> y, std::span<std::byte> scratch) {
    kiln::check(stream_.push({.src = x, .weights = weights_, .bias = bias_, .dst = y, .scratch = scratch}));
  }
};

/// y = x + first(leaky_relu(x)), and then y + second(leaky_relu(y)).
template <class First, class Second>
class block {
  using first = convolution<First, true>;
  using second = convolution<Second, true>;
  using spec = typename first::dst;

  first first_;
  second second_;
  signal<spec, second::latency> y_;

 public:
  static constexpr index_t latency = first::latency + second::latency;
  static constexpr std::size_t scratch_bytes = std::max(first::scratch_bytes, second::scratch_bytes);

  explicit block(const std::filesystem::path& folder) : first_(folder), second_(folder) {}

  /// Adds its result to `sum`, which is `Delay` frames behind x. So a block of less latency reads older frames.
  template <index_t Delay>
  void push(signal<spec, Delay>& x, signal<spec, Delay>& activated, speech at, chunk_of<spec> sum, chunk_of<spec> spare,
            std::span<std::byte> scratch) {
    constexpr index_t y_delay = Delay - second::latency;
    const chunk_of<spec> y = y_.advance();
    std::ranges::copy(x.template delayed<y_delay>(), y.begin());
    first_.push(activated.template delayed<Delay - latency>(), y, scratch);
    activate<spec>(y, spare, at.after(y_delay), inner_slope);
    add<spec::size()>(y_.template delayed<second::latency>().data(), sum.data());
    second_.push(spare, sum, scratch);
  }
};

/// An upsampling deconvolution, and then the mean of several blocks.
template <class Up, class... Blocks>
class stage {
  using up = convolution<Up>;
  using dst = typename up::dst;
  static constexpr index_t delay = std::max({Blocks::latency...});

  up up_;
  std::tuple<Blocks...> blocks_;
  signal<dst, delay> x_;
  signal<dst, delay> activated_;
  kiln::tensor<typename up::src> input_;
  kiln::tensor<dst> spare_;
  kiln::tensor<dst> sum_;

 public:
  using src = typename up::src;
  static constexpr index_t stride = up::stride;
  static constexpr index_t latency = up::latency + delay;
  static constexpr std::size_t scratch_bytes = std::max({up::scratch_bytes, Blocks::scratch_bytes...});

  explicit stage(const std::filesystem::path& folder) : up_(folder), blocks_(Blocks(folder)...) {}

  piece<dst> push(const piece<src>& in, std::span<std::byte> scratch) {
    activate<src>(in.values, whole(input_), in.at, inner_slope, in.gain);
    const chunk_of<dst> x = x_.advance();
    up_.push(whole(input_), x, scratch);
    const speech at = in.at.after(up::latency, up::stride);
    activate<dst>(x, activated_.advance(), at, inner_slope);

    std::ranges::fill(whole(sum_), 0.F);
    std::apply([&](auto&... each) { (each.push(x_, activated_, at, whole(sum_), whole(spare_), scratch), ...); },
               blocks_);
    return {whole(sum_), at.after(delay), 1.F / sizeof...(Blocks)};
  }
};

/// The last convolution, and tanh.
template <class Post>
class last_stage {
  using post = convolution<Post>;

  post post_;
  kiln::tensor<typename post::src> input_;
  kiln::tensor<typename post::dst> samples_;

 public:
  using src = typename post::src;
  static constexpr index_t stride = 1;
  static constexpr index_t latency = post::latency;
  static constexpr std::size_t scratch_bytes = post::scratch_bytes;

  explicit last_stage(const std::filesystem::path& folder) : post_(folder) {}

  /// Returns only the samples of the speech.
  std::span<const float> push(const piece<src>& in, std::span<std::byte> scratch) {
    activate<src>(in.values, whole(input_), in.at, final_slope, in.gain);
    post_.push(whole(input_), whole(samples_), scratch);
    const std::span<float> result = during<typename post::dst>(whole(samples_), in.at.after(latency));
    for (float& sample : result) sample = std::tanh(sample);
    return result;
  }
};

/// Turns the latent frames of one utterance into samples. It allocates nothing after its construction.
template <class Pre, class Post, class... Stages>
class generator {
  using pre = convolution<Pre>;

  pre pre_;
  std::tuple<Stages..., last_stage<Post>> stages_;
  kiln::tensor<typename pre::src> latents_;
  kiln::tensor<typename pre::dst> widened_;
  std::vector<std::byte> scratch_;
  speech at_{0, 0};
  bool ended_ = false;

 public:
  static constexpr index_t channels = pre::src::dims[1];
  static constexpr index_t chunk_frames = pre::src::dims[2];

  /// `folder` holds the exporter's .npy files.
  explicit generator(const std::filesystem::path& folder)
      : pre_(folder),
        stages_(Stages(folder)..., last_stage<Post>(folder)),
        scratch_(std::max({pre::scratch_bytes, last_stage<Post>::scratch_bytes, Stages::scratch_bytes...})) {}

  /// Takes a chunk of frames, and calls `sink` with each span of samples that becomes complete.
  /// A shorter chunk, which may be empty, ends the speech and brings out all the rest.
  void push(std::span<const float> latents, auto&& sink) {
    const index_t frames = std::ssize(latents) / channels;
    if (frames * channels != std::ssize(latents) || frames > chunk_frames || ended_) {
      throw std::invalid_argument("a push takes whole frames and one chunk at most, and none follows a shorter one");
    }
    at_.end += frames;
    ended_ = frames < chunk_frames;
    do {
      std::fill(std::ranges::copy(latents, latents_.data()).out, latents_.data() + latents_.size(), 0.F);
      pre_.push(whole(latents_), whole(widened_), scratch_);
      feed<0>(piece<typename pre::dst>{whole(widened_), at_.after(pre::latency), 1}, sink);
      at_ = at_.after(-chunk_frames);
      latents = {};
    } while (ended_ && reaches_output<0>(at_.after(pre::latency)));
  }

  [[nodiscard]] bool ended() const { return ended_; }

 private:
  /// Whether any speech is still to come out, if stage `Index` is about to read a chunk where the speech lies `at`.
  template <std::size_t Index>
  static bool reaches_output(speech at) {
    using current = std::tuple_element_t<Index, decltype(stages_)>;
    const speech next = at.after(current::latency, current::stride);
    if constexpr (Index == sizeof...(Stages)) {
      return next.end > 0;
    } else {
      return reaches_output<Index + 1>(next);
    }
  }

  /// Cuts `in` into the chunks of stage `Index`, and takes each through that stage and the later ones.
  template <std::size_t Index, class Spec>
  void feed(const piece<Spec>& in, auto& sink) {
    using src = typename std::tuple_element_t<Index, decltype(stages_)>::src;
    constexpr index_t frames = src::dims[2];
    static_assert(Spec::dims[1] == src::dims[1] && Spec::dims[2] % frames == 0,
                  "a stage must take the output of the one before it in a whole number of chunks");
    for (index_t first = 0; first < Spec::dims[2]; first += frames) {
      const speech at = in.at.after(-first);
      if (at.begin >= frames || !reaches_output<Index>(at)) continue;
      const const_chunk_of<src> values(in.values.data() + first * src::dims[1], src::size());
      const auto out = std::get<Index>(stages_).push({values, at, in.gain}, scratch_);
      if constexpr (Index == sizeof...(Stages)) {
        sink(out);
      } else {
        feed<Index + 1>(out, sink);
      }
    }
  }
};

}  // namespace vocoder
