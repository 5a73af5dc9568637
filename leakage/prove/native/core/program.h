/* The instructions of the image, decoded as they are needed. */
#pragma once

#include "core/front_end.h"

class Program {
  public:
    Program(const Image &image, const FrontEnd &front_end) : image_(image), front_end_(front_end) {}

    Instruction &at(u64 address);

    Instruction &after(Instruction &instruction) {
        if (instruction.next == nullptr) {
            instruction.next = &at(instruction.end);
        }
        return *instruction.next;
    }

    Instruction &jump(Instruction &from, u64 address) {
        if (from.last_target == nullptr || from.last_target->address != address) {
            from.last_target = &at(address);
            from.last_target->entered = true;
        }
        return *from.last_target;
    }

    /* Puts a model in place of the code at its address. */
    void replace(std::unique_ptr<Instruction> model);

    /* Forgets the instructions in a range that has been unmapped or changed. It also detaches the
     * summaries from all other instructions, since they may have run that code. */
    void forget(u64 start, u64 end);

    /* Says whether an instruction that was ever asked for has a byte in that range. */
    bool has_decoded(u64 start, u64 end) const;

    /* Returns where paths that part at or after `start` should meet again, or null if that is
     * only on returning. The answer affects speed and precision, never soundness. */
    Instruction *meeting_point(Instruction &start);

    /* Returns the first instruction that all those paths share, or null. The meeting point is at
     * the end of that instruction's block. */
    Instruction *first_shared(Instruction &start);

    /* Returns the members of a JSON object: where code was entered, the mnemonics that read
     * secrets, the branches on secrets with an arm that only aborts, and where each branch's arms
     * meet. */
    std::string json_members();

  private:
    Instruction &past_stub(Instruction &entry);
    Instruction &in_effect(Instruction &instruction);
    bool halts(Instruction &instruction);
    bool only_aborts(Instruction &arm);
    Instruction &end_of_block(Instruction &start);
    std::vector<Instruction *> successors(Instruction &instruction);
    Instruction *post_dominator(Instruction &branch);

    const Image &image_;
    const FrontEnd &front_end_;
    std::unordered_map<u64, std::unique_ptr<Instruction>> decoded_;
    std::vector<std::unique_ptr<Instruction>> forgotten_;
    std::unordered_map<u64, Instruction *> meeting_points_, first_shared_, callees_;
    std::unique_ptr<Machine> scratch_; /* the machine on which `past_stub` runs stubs */
};
