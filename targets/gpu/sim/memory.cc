#include "targets/gpu/sim/memory.h"

#include <algorithm>
#include <cstring>

#include "targets/gpu/sim/error.h"

namespace hlocc::sim {

Buffer::Buffer(std::string name, Space space, uint64_t address, uint64_t size)
    : name_(std::move(name)),
      space_(space),
      address_(address),
      size_(size),
      data_(new uint8_t[size]),
      pages_((size + kPageSize - 1) / kPageSize) {}

void Buffer::Refine(uint64_t index, int shift) {
  Page& page = pages_[index];
  const uint64_t count = ((PageSize(index) - 1) >> shift) + 1;
  std::unique_ptr<Cell[]> cells(new Cell[count]);
  if (page.cells) {
    for (uint64_t i = 0; i < count; ++i) cells[i] = page.cells[i >> (page.shift - shift)];
  } else {
    std::fill_n(cells.get(), count, Cell{page.written ? kHostStamp : kNever, kNever});
    if (!page.written) std::memset(data() + index * kPageSize, kPoison, PageSize(index));
  }
  page.cells = std::move(cells);
  page.shift = shift;
}

void Buffer::Mark(uint64_t offset, uint64_t size, bool written) {
  for (const uint64_t end = offset + size; offset < end;) {
    const uint64_t index = offset / kPageSize, first = offset % kPageSize;
    const uint64_t count = std::min(end - offset, kPageSize - first);
    Page& page = pages_[index];
    if (count == PageSize(index)) {
      page = Page{.written = written};
    } else {
      const int shift = std::countr_zero(first | count | 16);
      if (page.shift > shift) Refine(index, shift);
      std::fill_n(&page.cells[first >> page.shift], count >> page.shift,
                  Cell{written ? kHostStamp : kNever, kNever});
    }
    offset += count;
  }
}

std::pair<bool, uint64_t> Buffer::StateAt(uint64_t offset) const {
  const Page& page = pages_[offset / kPageSize];
  const uint64_t first = offset % kPageSize, end = PageSize(offset / kPageSize);
  if (!page.cells) return {page.written, end - first};
  auto written = [&](uint64_t at) { return page.cells[at >> page.shift].writer != kNever; };
  uint64_t next = first >> page.shift << page.shift;
  while (next < end && written(next) == written(first)) next += 1 << page.shift;
  return {written(first), std::min(next, end) - first};
}

const uint8_t* Buffer::Read(uint64_t offset, uint64_t size) {
  for (uint64_t index = offset / kPageSize; index * kPageSize < offset + size; ++index) {
    if (pages_[index].cells || pages_[index].written) continue;
    std::memset(data() + index * kPageSize, kPoison, PageSize(index));
  }
  return data() + offset;
}

uint8_t* Buffer::Write(uint64_t offset, uint64_t size) {
  Mark(offset, size, true);
  return data() + offset;
}

void Buffer::CopyFrom(Buffer& source, uint64_t source_offset, uint64_t offset, uint64_t size) {
  for (uint64_t done = 0; done < size;) {
    const auto [written, run] = source.StateAt(source_offset + done);
    const uint64_t count = std::min(run, size - done);
    Mark(offset + done, count, written);
    done += count;
  }
  std::memcpy(data() + offset, source.Read(source_offset, size), size);
}

Buffer& DeviceMemory::Allocate(uint64_t size, Space space, std::string name) {
  if (size > available()) {
    Fail(Code::kOutOfMemory, "cannot allocate {} bytes: {} of the device's {} are free", size,
         available(), kCapacity);
  }
  // In the middle of its window, and no better aligned than a driver promises.
  const uint64_t address = (next_window_ << kBufferBits) + (uint64_t{1} << (kBufferBits - 1)) + 256;
  auto buffer = std::make_unique<Buffer>(std::move(name), space, address, size);
  used_ += size;
  return *(buffers_[next_window_++] = std::move(buffer));
}

void DeviceMemory::Free(uint64_t address) {
  used_ -= Near(address)->size();
  buffers_.erase(address >> kBufferBits);
}

Buffer* DeviceMemory::Near(uint64_t address) const {
  const auto found = buffers_.find(address >> kBufferBits);
  return found == buffers_.end() ? nullptr : found->second.get();
}

}  // namespace hlocc::sim
