<initialized id="1" timestamp="2024-05-01T10:00:00.000">
  <attribute name="maxHeapSize" value="0x4000000" />
<exclusive-start id="2" timestamp="2024-05-01T10:00:01.000">
<af-start id="3" />
<gc-start id="4" type="global">
  <mem-info id="5" free="1000" total="8388608">
    <mem type="tenure" free="500" total="6291456" />
</gc-start>
<gc-end id="6" type="global">
  <mem-info id="7" free="4000000" total="8388608">
    <mem type="tenure" free="2000000" total="6291456" />
</gc-end>
<exclusive-end id="8" timestamp="2024-05-01T10:00:01.004" durationms="4.100" />
</verbosegc>
