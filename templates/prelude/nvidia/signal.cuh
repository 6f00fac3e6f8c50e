// See prelude/signal.cuh.
#pragma once

J3D_LEAST_COMPILER(1201); // for st.async

struct Signal {
  u64 state;

  DEVICE void init(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
  }
  DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  DEVICE void arrive_for(int threads) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(threads)
                 : "memory");
  }
  DEVICE void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(this)) : "memory");
  }
  DEVICE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }
  DEVICE void send(int rank, Vector<u32, 4> *to, const Vector<u32, 4> &words) {
    asm volatile(
        "{.reg .u32 to, signal; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 signal, %1, %2;"
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to], {%3, %4, %5, %6}, "
        "[signal];}" ::"r"(shared_address(to)),
        "r"(shared_address(this)), "r"(rank), "r"(words.at[0]), "r"(words.at[1]), "r"(words.at[2]),
        "r"(words.at[3])
        : "memory");
  }
  DEVICE void wait(int round) const {
    asm volatile("{.reg .pred ended; again: mbarrier.try_wait.parity.shared.b64 ended, [%0], %1; @!ended bra "
                 "again;}" ::"r"(shared_address(this)),
                 "r"(round & 1)
                 : "memory");
  }
};
