// Send requests as a test writes them, and the completions that it expects.
#pragma once

#include <vector>

#include "hicain/queues.h"
#include "support/guest_memory.h"

namespace hicain::test {

using Sges = std::vector<hicain_sge>;

struct Remote {
  uint64_t addr = 0;
  uint32_t rkey = 0;
};

// Signaled unless it says otherwise.
struct Work {
  Work(hicain_wr_opcode opcode, Sges list = {}, Remote remote = {});

  Work& with(hicain_send_flag flag);
  Work& unsignaled();
  Work& with_imm(uint32_t imm);
  Work& invalidating(uint32_t key);
  Work& with_inline(const Bytes& bytes);
  Work& to_srq(uint32_t srqn);
  Work& to(uint32_t ah, uint32_t qpn, uint32_t qkey);

  hicain_send_wqe wqe{};
  Sges sges;
  Bytes inline_data;
};

Work send(const Sges& from = {});
Work write(const Sges& from, Remote to);
Work read(const Sges& to, Remote from);
Work fetch_add(hicain_sge result, Remote word, uint64_t add);
Work compare_swap(hicain_sge result, Remote word, uint64_t compare, uint64_t swap);
Work atomic_write(Remote word, uint64_t value);
Work flush(Remote start, uint32_t length, uint8_t type = HICAIN_FLUSH_GLOBAL,
           uint8_t level = HICAIN_FLUSH_RANGE);
Work bind(uint32_t key, hicain_sge range, uint32_t access);
Work invalidate(uint32_t key);
Work fast_register(uint32_t key, hicain_buffer pages, uint64_t iova, uint32_t access);

// The opcode and the length of a failed request mean nothing.
struct Done {
  uint64_t wr_id = 0;
  unsigned opcode = 0;
  size_t byte_len = 0;
  unsigned status = HICAIN_WC_SUCCESS;
};

inline Done failed(uint64_t wr_id, hicain_wc_status status) {
  return {.wr_id = wr_id, .status = status};
}
inline Done flushed(uint64_t wr_id) {
  return failed(wr_id, HICAIN_WC_WR_FLUSH_ERR);
}

}  // namespace hicain::test
