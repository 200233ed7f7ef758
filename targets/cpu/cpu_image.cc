#include "targets/cpu/cpu_image.h"

#include "lib/support/containment.h"
#include "lib/support/diagnostic.h"
#include "lib/support/record.h"
#include "lib/text/parser.h"
#include "lib/text/printer.h"

namespace hlocc {

std::string WriteCpuImage(std::string_view identity, const Module& module, std::string_view object,
                          const CInterface& interface, bool is_profiled) {
  constexpr int64_t kMaxConstantElements = 16;
  RecordWriter record;
  record.Put(identity, PrintModule(module, {kMaxConstantElements}), object,
             interface.signature.symbol, interface.shared_bytes, interface.worker_bytes,
             is_profiled);
  return std::move(record).Finish();
}

absl::StatusOr<std::unique_ptr<Executable>> LoadCpuImage(std::string_view identity,
                                                         std::string_view image,
                                                         CompileOptions options) {
  return Contain([&]() -> absl::StatusOr<std::unique_ptr<Executable>> {
    HLOCC_ASSIGN_OR_RETURN(RecordReader record, RecordReader::Open(image));
    if (const std::string_view author = record.Bytes(); author != identity) {
      return UnsupportedError(
          "this executable is from hlocc's {}, but this is {}; compile it again", Printable(author),
          identity);
    }
    HLOCC_ASSIGN_OR_RETURN(std::unique_ptr<Module> module, ParseModule(record.Bytes()));
    const std::string_view object = record.Bytes();
    CInterface interface;
    interface.signature.symbol = record.Bytes();
    interface.shared_bytes = record.Int();
    interface.worker_bytes = record.Int();
    options.profile = record.Int() != 0;
    return LoadCpuExecutable(std::move(module), object, interface, options);
  });
}

}  // namespace hlocc
