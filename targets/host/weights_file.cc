#include "targets/host/weights_file.h"

#include <llvm/IR/Module.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/xxhash.h>

#include "lib/support/math.h"
#include "targets/host/abi.h"
#include "targets/host/runtime_calls.h"
#include "targets/runtime/hlocc_runtime.h"

namespace hlocc {
namespace {

constexpr int kTrailerBytes = sizeof(hlocc_weights_trailer);

template <typename T>
std::string_view AsBytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace

Digest DigestOf(std::string_view bytes) {
  const llvm::XXH128_hash_t hash =
      llvm::xxh3_128bits({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
  return {hash.low64, hash.high64};
}

WeightsFile::WeightsFile(Writer write) : write_(std::move(write)) {
  hlocc_weights_header header = {.version = HLOCC_WEIGHTS_VERSION};
  std::copy_n(HLOCC_WEIGHTS_HEADER_MARK, sizeof(header.mark), header.mark);
  WriteLines(AsBytes(header));
}

void WeightsFile::Write(std::string_view bytes) {
  if (status_.ok()) status_ = write_(bytes);
  size_ += std::ssize(bytes);
}

void WeightsFile::WriteLines(std::string_view bytes) {
  const size_t whole = bytes.size() - bytes.size() % kAlignment;
  std::string last(bytes.substr(whole));
  last.resize(RoundUp(std::ssize(last), kAlignment));
  for (const std::string_view lines : {bytes.substr(0, whole), std::string_view(last)}) {
    hlocc_weights_add(&sums_, lines.data(), lines.size() / kAlignment);
    Write(lines);
  }
}

int64_t WeightsFile::Append(std::string_view bytes, const Digest& digest) {
  const int64_t offset = size_;
  WriteLines(bytes);
  digests_ += AsBytes(digest);
  return offset;
}

std::string WeightsFile::Finish() {
  hlocc_weights_trailer trailer = {.file_bytes = static_cast<uint64_t>(size_ + kTrailerBytes),
                                   .checksum = hlocc_weights_checksum(&sums_)};
  std::copy_n(HLOCC_WEIGHTS_TRAILER_MARK, sizeof(trailer.mark), trailer.mark);
  std::ranges::copy(DigestOf(digests_), trailer.digest);
  Write(AsBytes(trailer));
  return std::string(AsBytes(trailer));
}

llvm::Function* EmitWeightsCheck(llvm::Module& module, const std::string& trailer,
                                 std::string_view function) {
  llvm::IRBuilder<> b(module.getContext());
  llvm::Function* check =
      StartGlueFunction(b, module, "hlocc.check_weights", b.getInt32Ty(), {b.getPtrTy()});
  llvm::Value* context = check->getArg(0);
  const auto fail_if = [&](llvm::Value* condition, std::string_view why) {
    llvm::BasicBlock* wrong = NewBlock(b, "wrong");
    llvm::BasicBlock* next = NewBlock(b, "next");
    b.CreateCondBr(condition, wrong, next);
    b.SetInsertPoint(wrong);
    EmitSetMessage(b, context, Format("the weights for {} {}", function, why));
    b.CreateRet(b.getInt32(HLOCC_ERROR_WEIGHTS));
    b.SetInsertPoint(next);
  };
  const auto word = [&](llvm::Value* base, int i) {
    return b.CreateAlignedLoad(b.getInt64Ty(), b.CreateConstGEP1_32(b.getInt64Ty(), base, i),
                               llvm::Align(1));
  };
  const auto lacks_mark = [&](llvm::Value* base, const char* mark) {
    return b.CreateICmpNE(word(base, 0), b.getInt64(llvm::support::endian::read64le(mark)));
  };

  llvm::Value* recent = ContextWith(b, context, ContextField::kWeightsBytes);
  llvm::Value* start = LoadField(b, recent, ContextField::kWeights);
  llvm::Value* bytes =
      b.CreateZExt(LoadField(b, recent, ContextField::kWeightsBytes), b.getInt64Ty());
  fail_if(b.CreateIsNull(start), "are in a file of their own, but the context has none");
  fail_if(b.CreateICmpULT(bytes, b.getInt64(kTrailerBytes)), "are cut short");
  fail_if(lacks_mark(start, HLOCC_WEIGHTS_HEADER_MARK), "are not a file that hlocc has packed");
  fail_if(b.CreateICmpNE(word(start, 1), b.getInt64(HLOCC_WEIGHTS_VERSION)),
          "are in another version of the format");

  // There may be more bytes than the file has, as in a partition of flash memory.
  llvm::Value* wanted = DeclareData(module, trailer, kTrailerBytes);
  llvm::Value* is_short = b.CreateICmpULT(bytes, word(wanted, 1));
  llvm::Value* end = b.CreateSelect(is_short, bytes, word(wanted, 1));
  llvm::Value* found = b.CreatePtrAdd(
      start, b.CreateTrunc(b.CreateSub(end, b.getInt64(kTrailerBytes)), SizeType(module)));
  fail_if(b.CreateAnd(is_short, lacks_mark(found, HLOCC_WEIGHTS_TRAILER_MARK)), "are cut short");
  llvm::Value* differs = is_short;
  for (int i = 0; i < kTrailerBytes / 8; ++i)
    differs = b.CreateOr(differs, b.CreateICmpNE(word(found, i), word(wanted, i)));
  fail_if(differs,
          "were not written with its code: they are another model's, or are packed in another way");
  llvm::Value* address = b.CreatePtrToInt(start, SizeType(module));
  fail_if(b.CreateIsNotNull(b.CreateAnd(address, WeightsFile::kAlignment - 1)),
          Format("are not aligned to {} bytes", WeightsFile::kAlignment));
  b.CreateRet(b.getInt32(HLOCC_OK));
  return check;
}

}  // namespace hlocc
