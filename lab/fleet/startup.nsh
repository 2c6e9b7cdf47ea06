@echo -off
# An installed system's boot entry lay in its old VM's NVRAM. Without one, and without
# \EFI\BOOT\BOOTX64.EFI, the firmware starts its shell, which finds this script on the seed.
for %n in shimx64 grubx64 systemd-bootx64
  for %d run (0 7)
    if exist fs%d:\EFI then
      for %v in fs%d:\EFI\*
        if exist %v\%n.efi then
          %v\%n.efi
        endif
      endfor
    endif
  endfor
endfor
