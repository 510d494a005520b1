#include "base/arch/x86_instruction.h"

#include <string.h>

#include "base/macros.h"

/* What follows each opcode. Lower case is an immediate: b for one byte, w two, e three, z two or four by the operand
 * size, d four, v two, four or eight, a an address. Upper case is a ModRM byte: M alone, B or Z with that immediate,
 * T or U with it only for `test`. A dot is nothing, p a prefix, V a vector prefix, ! no instruction. */
static const char one_byte[] = "MMMMbz!!MMMMbz!."
                               "MMMMbz!!MMMMbz!!"
                               "MMMMbzp!MMMMbzp!"
                               "MMMMbzp!MMMMbzp!"
                               "pppppppppppppppp"
                               "................"
                               "!!VMppppzZbB...."
                               "bbbbbbbbbbbbbbbb"
                               "BZ!BMMMMMMMMMMMM"
                               "..........!....."
                               "aaaa....bz......"
                               "bbbbbbbbvvvvvvvv"
                               "BBw.VVBZe.w..b!."
                               "MMMM!!!.MMMMMMMM"
                               "bbbbbbbbdd!b...."
                               "p.pp..TU......MM";

static const char two_byte[] = "MMMM!.....!.!M.B"
                               "MMMMMMMMMMMMMMMM"
                               "MMMM!!!!MMMMMMMM"
                               "......!.M!B!!!!!"
                               "MMMMMMMMMMMMMMMM"
                               "MMMMMMMMMMMMMMMM"
                               "MMMMMMMMMMMMMMMM"
                               "BBBBMMM.MM!!MMMM"
                               "dddddddddddddddd"
                               "MMMMMMMMMMMMMMMM"
                               "...MBM!!...MBMMM"
                               "MMMMMMMMMMBMMMMM"
                               "MMBMBBBM........"
                               "MMMMMMMMMMMMMMMM"
                               "MMMMMMMMMMMMMMMM"
                               "MMMMMMMMMMMMMMMM";

struct decoder {
    uint8_t bytes[3 * X86_MAX_LENGTH]; /* padded, so that only the end result needs a check */
    size_t at;
    uint8_t rex;
    bool short_operand;
    bool short_address;
};

static int32_t take_signed(struct decoder *decoder, size_t size)
{
    uint32_t value = 0;
    memcpy(&value, decoder->bytes + decoder->at, MIN(size, sizeof(value)));
    decoder->at += size;
    return size == 1 ? (int8_t)value : size == 2 ? (int16_t)value : (int32_t)value;
}

static void take_prefixes(struct decoder *decoder)
{
    for (; decoder->at < X86_MAX_LENGTH && one_byte[decoder->bytes[decoder->at]] == 'p'; decoder->at++) {
        uint8_t prefix = decoder->bytes[decoder->at];
        decoder->rex = (prefix & 0xf0) == 0x40 ? prefix : 0;
        decoder->short_operand |= prefix == 0x66;
        decoder->short_address |= prefix == 0x67;
    }
}

/* Returns the shape of what follows. */
static char take_opcode(struct decoder *decoder, struct x86_instruction *instruction)
{
    uint8_t first = decoder->bytes[decoder->at++];
    instruction->opcode = first;
    if (one_byte[first] == 'V') {
        unsigned map = first == 0xc5 ? 1 : decoder->bytes[decoder->at] & 7;
        decoder->at += first == 0xc5 ? 1 : first == 0xc4 ? 2 : 3;
        char shape = two_byte[decoder->bytes[decoder->at++]];
        instruction->opcode = X86_OTHER_MAP;
        return map == 3 ? 'B' : map == 1 && (shape == 'B' || shape == '.') ? shape : 'M';
    }
    if (first != 0x0f)
        return one_byte[first];
    uint8_t second = decoder->bytes[decoder->at++];
    bool three_bytes = second == 0x38 || second == 0x3a;
    decoder->at += three_bytes;
    instruction->opcode = three_bytes ? X86_OTHER_MAP : X86_TWO_BYTE | second;
    return two_byte[second];
}

static void take_operands(struct decoder *decoder, struct x86_instruction *instruction)
{
    uint8_t modrm = decoder->bytes[decoder->at++];
    unsigned mode = modrm >> 6;
    unsigned base = modrm & 7;
    instruction->reg = (modrm >> 3 & 7) | (decoder->rex & 4) << 1;
    instruction->direct = mode == 3;
    instruction->pc_relative = mode == 0 && base == 5;
    if (mode != 3 && base == 4) {
        uint8_t sib = decoder->bytes[decoder->at++];
        base = sib & 7;
        instruction->indexed = (sib >> 3 & 7) != 4 || decoder->rex & 2 || (mode == 0 && base == 5);
    }
    instruction->base = base | (decoder->rex & 1) << 3;
    instruction->displacement = take_signed(decoder, mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

static size_t immediate_bytes(const struct decoder *decoder, const struct x86_instruction *instruction, char shape)
{
    size_t sized = decoder->short_operand && !instruction->wide ? 2 : 4;
    switch (shape) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'd':
        return 4;
    case 'z':
    case 'Z':
        return sized;
    case 'v':
        return instruction->wide ? 8 : sized;
    case 'a':
        return decoder->short_address ? 4 : 8;
    case 'T':
    case 'U':
        return (instruction->reg & 7) > 1 ? 0 : shape == 'T' ? 1 : sized;
    default:
        return 0;
    }
}

bool x86_decode(const uint8_t *bytes, size_t count, struct x86_instruction *instruction)
{
    struct decoder decoder = {0};
    count = MIN(count, X86_MAX_LENGTH);
    memcpy(decoder.bytes, bytes, count);
    take_prefixes(&decoder);
    *instruction = (struct x86_instruction){.wide = decoder.rex & 8};
    char shape = take_opcode(&decoder, instruction);
    instruction->embedded = (instruction->opcode & 7) | (decoder.rex & 1) << 3;
    if (shape >= 'A' && shape <= 'Z')
        take_operands(&decoder, instruction);
    instruction->immediate = take_signed(&decoder, immediate_bytes(&decoder, instruction, shape));
    instruction->length = (uint8_t)decoder.at;
    return shape != '!' && decoder.at <= count;
}
