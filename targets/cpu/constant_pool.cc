#include "targets/cpu/constant_pool.h"

#include "lib/io/stored_array.h"

namespace hlocc {

ConstantPool::ConstantPool(std::string name, WeightsFile::Writer write_weights)
    : name_(std::move(name)) {
  if (write_weights) file_.emplace(std::move(write_weights));
}

ConstantPool::Place ConstantPool::Add(const Literal& array) {
  const std::string_view bytes = BytesOf(array);
  const Digest digest = DigestOf(bytes);
  const auto [entry, is_new] = places_.try_emplace(digest);
  Place& place = entry->second;
  if (!is_new) return place;
  if (file_) {
    place.offset = file_->Append(bytes, digest);
  } else {
    place.symbol = Format("{}.data.{}", name_, data_.size());
    data_.push_back({place.symbol, bytes});
    arrays_.push_back(array);
  }
  return place;
}

absl::Status ConstantPool::Finish() {
  if (!file_) return absl::OkStatus();
  trailer_ = file_->Finish();
  data_.push_back({TrailerSymbol(), trailer_});
  return file_->status();
}

}  // namespace hlocc
