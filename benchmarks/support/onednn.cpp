#include "support/onednn.hpp"

#include <dlfcn.h>

#include <stdexcept>
#include <string_view>

#if DNNL_CPU_RUNTIME != DNNL_RUNTIME_OMP && DNNL_CPU_RUNTIME != DNNL_RUNTIME_SEQ
#error "kiln: the benchmarks can hold only an OpenMP or sequential build of oneDNN to one thread"
#endif

namespace bench::onednn {
namespace {

using tag = dnnl::memory::format_tag;

// Looked up by name, since the OpenMP runtime that oneDNN loads need not be this compiler's.
void use_one_thread() {
  if constexpr (DNNL_CPU_RUNTIME == DNNL_RUNTIME_OMP) {
    void* const function = dlsym(RTLD_DEFAULT, "omp_set_num_threads");
    if (function == nullptr) throw std::runtime_error("cannot hold oneDNN to one thread");
    reinterpret_cast<void (*)(int)>(function)(1);
  }
}

dnnl::stream& stream() {
  static dnnl::stream instance(engine());
  return instance;
}

// Follows ONEDNN_MAX_CPU_ISA.
int vector_lanes() {
#if defined(__x86_64__)
  const auto has = [](dnnl::cpu_isa isa) {
    const auto bits = static_cast<unsigned>(isa);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
  };
  return has(dnnl::cpu_isa::avx512_core) ? 16 : 8;  // Its SSE4.1 kernels also work on blocks of 8.
#else
  return 4;
#endif
}

void reorder(dnnl::memory& from, dnnl::memory& to) {
  dnnl::reorder(from, to).execute(stream(), from, to);
  stream().wait();
}

}  // namespace

const dnnl::engine& engine() {
  static const dnnl::engine instance = [] {
    use_one_thread();
    return dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return instance;
}

void describe(session& target) {
  const dnnl::version_t& version = *dnnl::version();
  target.describe("onednn", std::to_string(version.major) + '.' + std::to_string(version.minor) + '.' +
                                std::to_string(version.patch));
}

std::vector<layout> layouts(std::size_t rank) {
  constexpr tag first[] = {tag::nc, tag::ncw, tag::nchw, tag::ncdhw};
  constexpr tag last[] = {tag::nc, tag::nwc, tag::nhwc, tag::ndhwc};
  constexpr tag by_4[] = {tag::nCw4c, tag::nChw4c, tag::nCdhw4c};
  constexpr tag by_8[] = {tag::nCw8c, tag::nChw8c, tag::nCdhw8c};
  constexpr tag by_16[] = {tag::nCw16c, tag::nChw16c, tag::nCdhw16c};
  if (rank < 2 || rank > 5) throw std::runtime_error("a tensor has 2 to 5 dimensions");

  std::vector<layout> result{{"channels_first", first[rank - 2]}, {"channels_last", last[rank - 2]}};
  if (rank > 2) {
    const int lanes = vector_lanes();
    result.push_back({"blocked", lanes == 16 ? by_16[rank - 3] : lanes == 8 ? by_8[rank - 3] : by_4[rank - 3]});
  }
  result.push_back({"any", tag::any});
  return result;
}

dnnl::memory::desc floats(const dims& sizes, tag layout_tag) {
  return {sizes, dnnl::memory::data_type::f32, layout_tag};
}

dnnl::memory::desc plain(const dims& sizes) {
  return {sizes, dnnl::memory::data_type::f32, dims{}};  // No strides means dense.
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return result;
}

bool is_usable(const dnnl::primitive_desc_base& descriptor) {
  return descriptor && std::string_view(descriptor.impl_info_str()).find("ref") == std::string_view::npos;
}

dnnl::memory make_memory(const dnnl::memory::desc& to, const values& contents) {
  return make_memory(to, contents, plain(to.get_dims()));
}

dnnl::memory make_memory(const dnnl::memory::desc& to, const values& contents, const dnnl::memory::desc& from) {
  if (from.get_size() != contents.size() * sizeof(float)) throw std::runtime_error("oneDNN expects another size");
  dnnl::memory source(from, engine(), const_cast<float*>(contents.data()));
  dnnl::memory result(to, engine());
  reorder(source, result);
  return result;
}

values to_values(dnnl::memory source) {
  const dnnl::memory::desc order = plain(source.get_desc().get_dims());
  values result(order.get_size() / sizeof(float));
  dnnl::memory target(order, engine(), result.data());
  reorder(source, target);
  return result;
}

std::function<void()> make_runner(const dnnl::primitive_desc_base& descriptor, arguments given) {
  given.emplace(DNNL_ARG_SCRATCHPAD, dnnl::memory(descriptor.scratchpad_desc(), engine()));
  std::vector<dnnl_exec_arg_t> raw;
  for (const auto& [key, memory] : given) raw.push_back({key, memory.get()});
  // These runtimes finish the work before the call returns, so there is nothing to wait for.
  return [primitive = dnnl::primitive(descriptor.get()), owned = std::move(given), raw, queue = stream()] {
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive.get(), queue.get(), static_cast<int>(raw.size()), raw.data()),
        "oneDNN could not execute a primitive");
  };
}

}  // namespace bench::onednn
