#include "tools/hlocc/bound_weights.h"

#include "lib/io/array_file.h"
#include "tools/hlocc/exit.h"

namespace hlocc {

void BoundWeights::AddFlags(FlagSet& flags) {
  flags.Add("--bind", "WEIGHTS", "Make constants of the parameters in a .safetensors or .npz",
            Store(values_));
  flags.AddSwitch("--cast-inputs", "Convert data to the module's element types", Store(casts_))
      .Advanced();
  flags
      .AddSwitch("--allow-unused-weights", "Say nothing of bound weights that no parameter takes",
                 Store(allows_unused_))
      .Advanced();
}

absl::Status BoundWeights::Open() {
  if (values_.empty()) return absl::OkStatus();
  HLOCC_ASSIGN_OR_RETURN(arrays_, OpenArrays(values_));
  if (arrays_.empty()) return Error("'{}' holds no arrays", values_[0]);
  binder_.emplace(arrays_, casts_);
  return absl::OkStatus();
}

std::vector<std::string> BoundWeights::files() const { return FilesNamedBy(values_); }

absl::Status BoundWeights::Bind(Module& module, std::vector<StoredArray>& recorded) {
  if (!binder_) return absl::OkStatus();
  if (!recorded.empty()) {
    HLOCC_ASSIGN_OR_RETURN(const auto bound, MatchKeys(ParameterSlots(module), arrays_));
    for (size_t i = std::min(bound.size(), recorded.size()); i-- > 0;) {
      if (bound[i] != nullptr) recorded.erase(recorded.begin() + i);
    }
  }
  return binder_->Bind(module);
}

absl::Status BoundWeights::Finish() {
  if (!binder_) return absl::OkStatus();
  const std::vector<std::string> unused = binder_->UnusedKeys();
  binder_.reset();  // Its copies of arrays now last only as long as a module needs them.
  if (unused.empty() || allows_unused_) return absl::OkStatus();
  absl::Status status = Error("no parameter is named {}", ListKeys(unused));
  if (unused.size() == arrays_.size()) return status;
  Report(status, nullptr, Severity::kWarning);
  return absl::OkStatus();
}

}  // namespace hlocc
