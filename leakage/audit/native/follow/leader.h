/* The abstract machine, which follows the program's one path with every secret bit unknown.
 *
 * Where the known bits do not decide a branch or an address, it asks the concrete machine, and
 * notes a site if a secret is the reason. So if it ends without a site, every secret that gives the
 * same declassified values takes this path, with these addresses. */
#pragma once

#include "follow/erasure.h"
#include "follow/follower.h"
#include "follow/frames.h"
#include "follow/library.h"
#include "process/shadow.h"

class Leader {
  public:
    Leader(const Image &image, const FrontEnd &front_end, Follower &follower,
           const Library &library);

    Machine machine;
    Program program;
    Runtime runtime;
    Shadow shadow;
    Frames frames;
    std::optional<Erasure> erasure;

    bool has_started() const {
        return has_started_;
    }

    void look_for_residue();

    /* Takes its state from the concrete machine. */
    void start();

    /* Runs both machines up to the next instruction that asks for a service. */
    void run();

  private:
    template <bool looks_for_residue> void interpret(Instruction *&at);
    Instruction *go_on_from(Instruction &instruction, u64 stack_pointer);
    u64 ask_for_next(const Instruction &instruction);
    void steer(Instruction &instruction);
    void run_at_unknown_address(Instruction &instruction);
    void store_really(Instruction &instruction, bool is_secret);
    Word pin(unsigned slot, u64 address);
    void enter_allocator(const Library::Allocator &allocator, u64 address);
    void look_up_results();
    Instruction *recover(Instruction &instruction, Cause cause);
    bool is_model(const Instruction &instruction) const;

    void catch_up();
    void catch_up_to(u64 address);
    bool learn_registers();

    const FrontEnd &front_end_;
    Follower &follower_;
    const Library &library_;
    u64 followed_ = 0; /* how many of its steps the concrete machine has taken */
    bool has_started_ = false;
};
