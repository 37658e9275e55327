#include "textflag.h"

TEXT ·redirectClock(SB),NOSPLIT,$0-0
	MOVQ	runtime·vdsoClockgettimeSym(SB), AX
	MOVQ	AX, ·realClock(SB)
	LEAQ	skewedClock<>(SB), AX
	MOVQ	AX, runtime·vdsoClockgettimeSym(SB)
	RET

// skewedClock is clock_gettime, called as C is: the clock in DI, the result at SI.
TEXT skewedClock<>(SB),NOSPLIT|NOFRAME,$0
	MOVQ	·realClock(SB), AX
	TESTL	DI, DI // CLOCK_REALTIME
	JEQ	wall
	JMP	AX
wall:
	PUSHQ	SI
	CALL	AX
	POPQ	SI
	MOVQ	·skew(SB), CX
	MOVQ	(CX), CX
	ADDQ	CX, (SI)
	RET
