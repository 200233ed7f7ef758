// PJRT's extension for layouts. A layout is its text, such as "{1,0}".
#include "lib/ir/op_forms.h"
#include "tools/pjrt/array.h"
#include "tools/pjrt/program.h"
#include "tools/pjrt/table.h"

namespace hlocc::pjrt {

std::string LayoutText(const Shape& shape) {
  const Dims order = PhysicalOrder(shape);
  return Format("{{{}}}", fmt::join(order.rbegin(), order.rend(), ","));
}

void DefineLayouts(Table& table) {
  struct Default : On<Client> {
    int32_t type;
    List<int64_t> sizes;
    std::string* layout;
  };
  const Function by_default = Wrap([](Default& query) {
    query.layout = new std::string(LayoutText(Shape(ElementType::kU8, Dims(query.sizes.size))));
  });
  using Layouts = Query<Handle, CountedList<const std::string*>>;
  table.Extend(
      Extension::kLayouts, Wrap([](On<std::string>& layout) { delete layout.self; }),
      Wrap([](Query<std::string, Lent>& query) { query.value = Lend(*query.self); }), by_default,
      Wrap([](Query<Array, std::string*>& query) {
        query.value = new std::string(LayoutText(query.self->shape()));
      }),
      by_default,
      Wrap([](Layouts& query) { query.value = query.self->program->results().layouts; }),
      Wrap([](Layouts& query) { query.value = query.self->program->arguments().layouts; }));
}

}  // namespace hlocc::pjrt
