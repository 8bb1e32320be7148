# A symbol with no size, and then a busy function that has no symbol at all. x86-64.
	.text
	.globl main
main:	.cfi_startproc
	jmp .Lbusy
	.cfi_endproc
.Lbusy:	.cfi_startproc
	mov $500000000, %ecx
1:	dec %ecx
	jnz 1b
	xor %eax, %eax
	ret
	.cfi_endproc
	.section .note.GNU-stack, "", @progbits
