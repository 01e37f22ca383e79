<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>rjvm</groupId>
  <artifactId>native-samples</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>com.github.luben</groupId><artifactId>zstd-jni</artifactId><version>1.5.7-28</version></dependency>
    <dependency><groupId>io.netty</groupId><artifactId>netty-buffer</artifactId><version>4.2.21.Final</version></dependency>
    <dependency><groupId>net.java.dev.jna</groupId><artifactId>jna</artifactId><version>5.17.0</version></dependency>
    <dependency><groupId>org.rocksdb</groupId><artifactId>rocksdbjni</artifactId><version>11.8.1</version><classifier>linux64</classifier></dependency>
    <dependency><groupId>org.xerial</groupId><artifactId>sqlite-jdbc</artifactId><version>3.54.1.0</version></dependency>
  </dependencies>
</project>
