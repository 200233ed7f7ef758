#include "lib/read/read_module.h"

#include "lib/proto/module_proto.h"

namespace hlocc {

absl::StatusOr<ModuleFile> ReadModule(std::shared_ptr<const SourceFile> source,
                                      const ReadOptions& options) {
  ModuleFile file;
  if (stablehlo::IsStableHlo(source->text())) {
    HLOCC_ASSIGN_OR_RETURN(file.module, stablehlo::Import(source, options.stablehlo));
    return file;
  }
  if (!options.stablehlo.entry.empty())
    return Error("only StableHLO has functions to choose from; HLO says which is its entry");
  if (!proto::IsHloProto(source->text())) {
    HLOCC_ASSIGN_OR_RETURN(file.module, ParseModule(source, options.hlo));
    return file;
  }
  HLOCC_ASSIGN_OR_RETURN(proto::Snapshot snapshot, proto::ReadHloProto(source));
  file.module = std::move(snapshot.module);
  for (const Literal& leaf : Literal::Tuple(std::move(snapshot.arguments)).Leaves()) {
    if (!leaf.shape().is_array()) continue;
    file.arguments.push_back(
        {.origin = Format("argument {} of the snapshot", file.arguments.size()),
         .shape = leaf.shape(),
         .read = [leaf] { return leaf; }});
  }
  return file;
}

}  // namespace hlocc
