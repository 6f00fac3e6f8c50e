// Messages between blocks that are alive together. Each word carries its message's number, so one trip to
// memory both waits for a message and reads it.
#pragma once

template <typename Message> struct Letter {
  static constexpr int WORDS = sizeof(Message) / 4;
  u64 words[WORDS]; // zero at first

  // By a whole wave. With PUBLISHES, readers also see what the block wrote before its last barrier.
  template <bool PUBLISHES> DEVICE void post(const Message &message, u32 number) {
    u32 own = 0;
#pragma unroll
    for (int i = 0; i < WORDS; i++)
      own = i == lane_index() ? reinterpret_cast<const u32 *>(&message)[i] : own;
    if (lane_index() < WORDS && PUBLISHES)
      store_release(&words[lane_index()], u64(number) << 32 | own);
    else if (lane_index() < WORDS)
      atomic_store(&words[lane_index()], u64(number) << 32 | own);
    sync_wave(); // where lanes run in lockstep, one that went on to await would keep these from posting
  }

  template <bool PUBLISHES> DEVICE Message await(u32 number) const {
    for (;; yield()) {
      Message message;
      bool is_whole = true;
#pragma unroll
      for (int i = 0; i < WORDS; i++) {
        const u64 word = PUBLISHES && i == WORDS - 1 ? load_acquire(&words[i]) : atomic_load(&words[i]);
        reinterpret_cast<u32 *>(&message)[i] = u32(word);
        is_whole &= word >> 32 == number;
      }
      if (is_whole)
        return message;
    }
  }
};
