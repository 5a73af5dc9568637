/* Fills a scattered table. The input is the element's bytes, w, n, and the 2^w entries. The answer
 * is the table's memory, then each entry as retrieved. */
#include "lib/table.h"
#include "wire.h"

int main(void) {
    size_t element_bytes = read_word();
    const table_layout *layout = element_bytes == 1   ? &table_scattered_bytes
                                 : element_bytes == 2 ? &table_scattered_words
                                 : element_bytes == 4 ? &table_scattered_dwords
                                                      : &table_scattered_limbs;
    table t;
    t.window = (unsigned)read_word();
    t.limbs = read_word();
    size_t entries = (size_t)1 << t.window;
    t.memory = new_limbs(entries * t.limbs);

    for (size_t i = 0; i < entries; i++) {
        limb *value = read_limbs(t.limbs);
        layout->store(&t, i, value);
        free(value);
    }
    write_limbs(t.memory, entries * t.limbs);
    for (size_t i = 0; i < entries; i++) {
        limb value[MAX_LIMBS];
        layout->retrieve(&t, i, value);
        write_limbs(value, t.limbs);
    }
    free(t.memory);
    return 0;
}
