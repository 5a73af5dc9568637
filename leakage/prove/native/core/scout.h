/* The scout finds other sizes, lengths and bases at which the code would decide something
 * differently. Each of those three inputs is an axis.
 *
 * The scout watches a proof and changes nothing but tags. A value that follows from an axis has as
 * its echo the tag of the step that made it (see formula.h), and plain moves carry that along.
 * After the proof, each decision that went only one way is worked out for every number on the axis.
 * A number that would send it a new way is reported as a lead.
 *
 * A decision is an instruction with its chain of callers. Its arms have names that are the same in
 * every run on one build, so that the request can list those which other proofs have taken.
 *
 * A loop that looks the size up in a table takes both arms of one branch, and yet each entry may
 * lead somewhere else. So constants in static data have a tag too, and the comparison with each of
 * them is a decision of its own. A table in other memory is recognised by how the loop compares:
 * see Turns::finds_next_entry. */
#pragma once

#include "core/formula.h"

#include <bitset>
#include <unordered_set>

class Scout : Listener {
  public:
    Scout(Machine &machine, const Convention &convention, const Request &request);

    bool is_asked() const {
        return is_asked_;
    }

    /* Tags the arguments of a function of the ABI. */
    void enter();

    /* Runs the instruction's rule, and traces what it computes from tagged values. */
    void run(Instruction &instruction);

    /* Searches for leads, and returns the members of a JSON object. The machine cannot be used
     * afterwards. */
    std::string json_members();

  private:
    using Positions = std::bitset<MAX_NUMBERS_ON_AXIS>;

    struct Decision {
        unsigned step;
        u64 name;
        Trail where;
        u64 length;        /* of the exponent in that call, or 0 */
        unsigned before;   /* the last branch or jump of a function that had not returned */
        std::size_t depth; /* of calls */
        Trail callers;
    };

    /* What the scout remembers of one instruction under one chain of callers, during one call of
     * the ABI. */
    struct Turns {
        unsigned used = 0; /* how much of its ALLOWANCE it has spent */

        /* Its last comparison: hashes of the traced values and of the place that it read, the
         * number that it compared them with, and how far that number was from the one before. */
        u64 traced = 0, place = 0, bound = 0, stride = 0;

        bool finds_next_entry(const Step &step);
    };

    void hear() override;
    void keep(Step step);
    void note_untraced_copy();
    void note_arm(Instruction &branch);
    void tag(Echo &echo, unsigned step);
    void decide(unsigned step);
    u64 name_of(Trail where);
    u64 name_of(const Decision &decision, Arm arm) const;
    u64 name_of(const Decision &decision, Axis axis) const;
    bool is_new(const Decision &decision, Arm arm) const;
    std::vector<unsigned> open_decisions(Axis axis) const;
    std::vector<unsigned> conditions(const Decision &decision, Axis axis) const;
    void search(Axis axis);
    void add_leads(const Decision &decision, Axis axis, const Arms &arms, const Positions &open);
    void learn(u64 name);
    std::vector<std::string> shut_arms() const;

    Machine &machine_;
    const Convention &convention_;
    const Request &request_;
    const bool is_asked_;
    Formulas formulas_;
    Instruction *current_ = nullptr;
    std::optional<Step> heard_;
    bool has_lost_a_table_ = false;
    std::unordered_map<u64, Turns> turns_;
    Turns *current_turns_ = nullptr;
    std::unordered_map<Trail, u64> names_;
    std::vector<Decision> decisions_;
    std::vector<std::pair<const Instruction *, u64>> branches_; /* each with its first length */
    unsigned last_condition_ = NO_STEP;
    u64 length_ = 0;
    std::unordered_set<u64> known_;
    std::vector<std::string> learnt_, leads_;
};
