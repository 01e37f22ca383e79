//! The opcodes.

/// What is known of an opcode without looking at its operands.
pub struct Opcode {
    pub name: &'static str,
    /// In bytes, or 0 where it varies.
    pub length: u8,
    /// The values popped, `>`, and the value pushed, as `I`, `J`, `F`, `D` or `A` (a reference).
    /// Empty where that depends on the operands or on what the stack holds.
    pub effect: &'static str,
}

macro_rules! opcodes {
    ($($name:ident $value:literal $length:literal $effect:literal,)*) => {
        $(pub const $name: u8 = $value;)*
        /// Indexed by opcode.
        pub const TABLE: &[Opcode] = &[$(Opcode { name: stringify!($name), length: $length, effect: $effect }),*];
    };
}

opcodes! {
    NOP 0 1 ">", ACONST_NULL 1 1 ">A", ICONST_M1 2 1 ">I", ICONST_0 3 1 ">I",
    ICONST_1 4 1 ">I", ICONST_2 5 1 ">I", ICONST_3 6 1 ">I", ICONST_4 7 1 ">I",
    ICONST_5 8 1 ">I", LCONST_0 9 1 ">J", LCONST_1 10 1 ">J", FCONST_0 11 1 ">F",
    FCONST_1 12 1 ">F", FCONST_2 13 1 ">F", DCONST_0 14 1 ">D", DCONST_1 15 1 ">D",
    BIPUSH 16 2 ">I", SIPUSH 17 3 ">I", LDC 18 2 "", LDC_W 19 3 "",
    LDC2_W 20 3 "", ILOAD 21 2 ">I", LLOAD 22 2 ">J", FLOAD 23 2 ">F",
    DLOAD 24 2 ">D", ALOAD 25 2 ">A", ILOAD_0 26 1 ">I", ILOAD_1 27 1 ">I",
    ILOAD_2 28 1 ">I", ILOAD_3 29 1 ">I", LLOAD_0 30 1 ">J", LLOAD_1 31 1 ">J",
    LLOAD_2 32 1 ">J", LLOAD_3 33 1 ">J", FLOAD_0 34 1 ">F", FLOAD_1 35 1 ">F",
    FLOAD_2 36 1 ">F", FLOAD_3 37 1 ">F", DLOAD_0 38 1 ">D", DLOAD_1 39 1 ">D",
    DLOAD_2 40 1 ">D", DLOAD_3 41 1 ">D", ALOAD_0 42 1 ">A", ALOAD_1 43 1 ">A",
    ALOAD_2 44 1 ">A", ALOAD_3 45 1 ">A", IALOAD 46 1 "AI>I", LALOAD 47 1 "AI>J",
    FALOAD 48 1 "AI>F", DALOAD 49 1 "AI>D", AALOAD 50 1 "AI>A", BALOAD 51 1 "AI>I",
    CALOAD 52 1 "AI>I", SALOAD 53 1 "AI>I", ISTORE 54 2 "I>", LSTORE 55 2 "J>",
    FSTORE 56 2 "F>", DSTORE 57 2 "D>", ASTORE 58 2 "A>", ISTORE_0 59 1 "I>",
    ISTORE_1 60 1 "I>", ISTORE_2 61 1 "I>", ISTORE_3 62 1 "I>", LSTORE_0 63 1 "J>",
    LSTORE_1 64 1 "J>", LSTORE_2 65 1 "J>", LSTORE_3 66 1 "J>", FSTORE_0 67 1 "F>",
    FSTORE_1 68 1 "F>", FSTORE_2 69 1 "F>", FSTORE_3 70 1 "F>", DSTORE_0 71 1 "D>",
    DSTORE_1 72 1 "D>", DSTORE_2 73 1 "D>", DSTORE_3 74 1 "D>", ASTORE_0 75 1 "A>",
    ASTORE_1 76 1 "A>", ASTORE_2 77 1 "A>", ASTORE_3 78 1 "A>", IASTORE 79 1 "AII>",
    LASTORE 80 1 "AIJ>", FASTORE 81 1 "AIF>", DASTORE 82 1 "AID>", AASTORE 83 1 "AIA>",
    BASTORE 84 1 "AII>", CASTORE 85 1 "AII>", SASTORE 86 1 "AII>", POP 87 1 "",
    POP2 88 1 "", DUP 89 1 "", DUP_X1 90 1 "", DUP_X2 91 1 "",
    DUP2 92 1 "", DUP2_X1 93 1 "", DUP2_X2 94 1 "", SWAP 95 1 "",
    IADD 96 1 "II>I", LADD 97 1 "JJ>J", FADD 98 1 "FF>F", DADD 99 1 "DD>D",
    ISUB 100 1 "II>I", LSUB 101 1 "JJ>J", FSUB 102 1 "FF>F", DSUB 103 1 "DD>D",
    IMUL 104 1 "II>I", LMUL 105 1 "JJ>J", FMUL 106 1 "FF>F", DMUL 107 1 "DD>D",
    IDIV 108 1 "II>I", LDIV 109 1 "JJ>J", FDIV 110 1 "FF>F", DDIV 111 1 "DD>D",
    IREM 112 1 "II>I", LREM 113 1 "JJ>J", FREM 114 1 "FF>F", DREM 115 1 "DD>D",
    INEG 116 1 "I>I", LNEG 117 1 "J>J", FNEG 118 1 "F>F", DNEG 119 1 "D>D",
    ISHL 120 1 "II>I", LSHL 121 1 "JI>J", ISHR 122 1 "II>I", LSHR 123 1 "JI>J",
    IUSHR 124 1 "II>I", LUSHR 125 1 "JI>J", IAND 126 1 "II>I", LAND 127 1 "JJ>J",
    IOR 128 1 "II>I", LOR 129 1 "JJ>J", IXOR 130 1 "II>I", LXOR 131 1 "JJ>J",
    IINC 132 3 ">", I2L 133 1 "I>J", I2F 134 1 "I>F", I2D 135 1 "I>D",
    L2I 136 1 "J>I", L2F 137 1 "J>F", L2D 138 1 "J>D", F2I 139 1 "F>I",
    F2L 140 1 "F>J", F2D 141 1 "F>D", D2I 142 1 "D>I", D2L 143 1 "D>J",
    D2F 144 1 "D>F", I2B 145 1 "I>I", I2C 146 1 "I>I", I2S 147 1 "I>I",
    LCMP 148 1 "JJ>I", FCMPL 149 1 "FF>I", FCMPG 150 1 "FF>I", DCMPL 151 1 "DD>I",
    DCMPG 152 1 "DD>I", IFEQ 153 3 "I>", IFNE 154 3 "I>", IFLT 155 3 "I>",
    IFGE 156 3 "I>", IFGT 157 3 "I>", IFLE 158 3 "I>", IF_ICMPEQ 159 3 "II>",
    IF_ICMPNE 160 3 "II>", IF_ICMPLT 161 3 "II>", IF_ICMPGE 162 3 "II>", IF_ICMPGT 163 3 "II>",
    IF_ICMPLE 164 3 "II>", IF_ACMPEQ 165 3 "AA>", IF_ACMPNE 166 3 "AA>", GOTO 167 3 ">",
    JSR 168 3 "", RET 169 2 ">", TABLESWITCH 170 0 "I>", LOOKUPSWITCH 171 0 "I>",
    IRETURN 172 1 "I>", LRETURN 173 1 "J>", FRETURN 174 1 "F>", DRETURN 175 1 "D>",
    ARETURN 176 1 "A>", RETURN 177 1 ">", GETSTATIC 178 3 "", PUTSTATIC 179 3 "",
    GETFIELD 180 3 "", PUTFIELD 181 3 "", INVOKEVIRTUAL 182 3 "", INVOKESPECIAL 183 3 "",
    INVOKESTATIC 184 3 "", INVOKEINTERFACE 185 5 "", INVOKEDYNAMIC 186 5 "", NEW 187 3 ">A",
    NEWARRAY 188 2 "I>A", ANEWARRAY 189 3 "I>A", ARRAYLENGTH 190 1 "A>I", ATHROW 191 1 "A>",
    CHECKCAST 192 3 "A>A", INSTANCEOF 193 3 "A>I", MONITORENTER 194 1 "A>", MONITOREXIT 195 1 "A>",
    WIDE 196 0 "", MULTIANEWARRAY 197 4 "", IFNULL 198 3 "A>", IFNONNULL 199 3 "A>",
    GOTO_W 200 5 ">", JSR_W 201 5 "",
}
