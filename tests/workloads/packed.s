# A busy function of three bytes, two bytes past a multiple of 16 and with padding on both sides. x86-64.
	.text
	.globl main
	.p2align 4
main:	.cfi_startproc
	mov $200000000, %ecx
	call tiny
	xor %eax, %eax
	.fill 4, 1, 0x90
	ret
	.cfi_endproc
	.p2align 1
tiny:	.cfi_startproc
	loop tiny
	ret
	.cfi_endproc
	.p2align 4
after:	.cfi_startproc
	ret
	.cfi_endproc
	.section .note.GNU-stack, "", @progbits
